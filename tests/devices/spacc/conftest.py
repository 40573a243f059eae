from types import SimpleNamespace

import pytest

from vpuemu.cli.main import run_command


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """Two chips' keys, and models encrypted for the first."""
    folder = tmp_path_factory.mktemp("protected")
    for chip in ("chip", "other"):
        assert run_command(["model", "keygen", "-o", str(folder / chip)]) == 0

    def encrypt(name, model, *options):
        public = ("--rk-pubkey", str(folder / "chip/chip_public.pem")) * ("--efuse" not in options)
        assert (
            run_command(["model", "encrypt", "--model", model, "--output-dir", str(folder / name), *public, *options])
            == 0
        )
        return folder / name / f"{model}.rknn", folder / name / f"{model}_key.bin"

    return SimpleNamespace(
        key=folder / "chip/chip_private.pem",
        public=folder / "chip/chip_public.pem",
        other_key=folder / "other/chip_private.pem",
        shapes=encrypt("a", "builtin", "--soc", "rk3576", "--soc", "RK3588"),
        small=encrypt("b", "fallback"),
        foreign=encrypt("c", "builtin", "--soc", "rk3568"),
        fused=encrypt("d", "builtin", "--efuse", "5a" * 32)[0],
    )
