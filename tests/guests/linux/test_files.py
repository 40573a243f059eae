"""A guest sees the folders that were shared with it, and nothing else of the host."""

import os
from errno import EACCES, EFBIG, ELOOP, ENOENT, EPERM, EROFS, ESTALE, EXDEV

import pytest

from tests.guests.linux.support import assert_clean, compiled, run
from vpuemu.errors import InputError


def shell(*commands, seed=0, **options):
    result = run(compiled("shell.c"), *commands, seed=seed, **options)
    assert_clean(result)
    return [int(line) if line.isdigit() else line for line in result.stdout.splitlines()]


@pytest.fixture
def host(tmp_path, monkeypatch):
    """The working directory, with ``share/`` and, beside it, files that must stay out of reach."""
    for name, text in {"share/a": "alpha", "share/sub/f": "inner", "secret": "secret", "share2/f": "secret"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    links = {"near": "sub/f", "up": "../secret", "far": tmp_path / "secret", "out": "../share2", "loop": "loop"}
    for name, target in (links | {"dangling": "../made"}).items():
        (tmp_path / "share" / name).symlink_to(target)
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    assert {(tmp_path / name).read_text() for name in ("secret", "share2/f")} == {"secret"}
    assert sorted(os.listdir(tmp_path)) == ["secret", "share", "share2"]
    assert os.listdir(tmp_path / "share2") == ["f"]


def test_nothing_of_the_host_is_there_by_default(host):
    paths = [host / "secret", "secret", f"../..{host}/secret", "/etc/hostname", "/proc/self/mem", "/proc/self/root/bin"]
    assert shell(*(f"read {path}" for path in paths)) == [ENOENT] * len(paths)
    assert shell("list /tmp", "write made text", "read /tmp/made") == ["", "ok", "text"]


def test_a_shared_folder_is_read_by_its_usual_paths(host):
    paths = ["share/a", host / "share/a", "share/sub/../a", "./share/../share//a"]
    assert shell(*(f"read {path}" for path in paths), "read share/near", share=["share"]) == ["alpha"] * 4 + ["inner"]


@pytest.mark.parametrize("option", ["share", "share_writable"])
def test_no_path_or_link_leads_out_of_a_shared_folder(host, option):
    paths = ["secret", "share/../secret", "share/up", "share/far", "share/out/f", "share/out/../secret", "share2/f"]
    assert shell(*(f"read {path}" for path in paths), **{option: ["share"]}) == [ENOENT] * len(paths)
    writes = shell(*(f"write {path} x" for path in [*paths, "share/dangling"]), **{option: ["share"]})
    assert set(writes) == {ENOENT, EROFS}
    assert shell("list .", "read share/loop", **{option: ["share"]}) == ["share,", ELOOP]
    assert shell(f"symlink {host}/secret /tmp/l", "read /tmp/l", **{option: ["share"]}) == ["ok", ENOENT]


def test_a_read_only_folder_refuses_every_change(host):
    changes = ["write share/a x", "write share/new x", "remove share/a", "rename share/a share/b", "mkdir share/d"]
    assert shell(*changes, "grow share/a", share=["share"]) == [EROFS] * 6
    assert (host / "share/a").read_text() == "alpha"


def test_a_writable_folder_takes_files_but_no_links(host):
    assert shell(
        *("mkdir share/d", "write share/d/x boxes", "rename share/d/x share/y", "remove share/a"),
        *("symlink /etc share/l", "link share/y share/z", "rename share/y /tmp/y", "remove share", "grow share/y"),
        share_writable=["share"],
    ) == ["ok"] * 4 + [EPERM, EPERM, EXDEV, EROFS, EFBIG]
    assert (host / "share/y").read_text() == "boxes"
    assert not (host / "share/a").exists()


def test_the_innermost_share_decides(host):
    assert shell("write share/a x", "write share/sub/f x", share=["share"], share_writable=["share/sub"]) == [
        EROFS,
        "ok",
    ]


def test_a_link_renamed_into_an_open_files_path_is_not_followed(host):
    steps = ["keep share/sub/f", "chdir share/sub", f"rename {host}/share/sub {host}/share/old"]
    steps += [f"rename {host}/share/out {host}/share/sub", "kept", "read f"]
    assert shell(*steps, share_writable=["share"]) == ["ok"] * 4 + [ESTALE, ENOENT]


def test_sharing_through_a_link_shows_only_the_folder_named(host, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "link").symlink_to(host)
    reads = [f"read {elsewhere}/link/share/a", f"read {elsewhere}/link/secret", f"write {elsewhere}/link/secret x"]
    assert shell(*reads, share_writable=[elsewhere, elsewhere / "link/share"]) == ["alpha", ENOENT, EROFS]


def test_a_hosts_pipe_in_a_shared_folder_does_not_exist(host):
    os.mkfifo(host / "share/pipe")
    assert shell("read share/pipe", share=["share"]) == [ENOENT]


def test_a_sysroot_is_read_only_and_its_links_stay_inside(host):
    (host / "share/absolute").symlink_to("/sub/f")
    commands = ["read /absolute", "read /up", "read /far", "read /../secret", "write /a x"]
    assert shell(*commands, sysroot=host / "share") == ["inner", ENOENT, ENOENT, ENOENT, EROFS]


def test_scratch_folders_hold_links_and_outlive_names():
    assert shell(
        *("write /var/lock/a one", "link /run/lock/a /dev/shm/b", "keep /dev/shm/b", "remove /dev/shm/b"),
        *("remove /var/lock/a", "kept", "write /sys/new x", "write /dev/null x", "read /dev/null"),
    ) == ["ok"] * 5 + ["one", EACCES, "ok", ""]


def test_randomness_follows_the_seed():
    first, again, other = (run(compiled("shell.c"), "read /dev/urandom", seed=seed).stdout for seed in (1, 1, 2))
    assert first == again != other


def test_the_whole_host_cannot_be_shared():
    with pytest.raises(InputError, match="cannot share /: a guest never sees"):
        shell(share=["/"])
