import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cross import ARCHES, build, gnu_tool
from vpudriver import ErrorCode, Flag, LoadError, Runtime, Spacc, Vpu
from vpuemu import Board
from vpumodel import builtin

ROOT = Path(__file__).parents[3]
PLAIN, FRAME = builtin.model_bytes(), builtin.frame_bytes()
OAEP = ("-pkeyopt", "rsa_padding_mode:oaep", "-pkeyopt", "rsa_oaep_md:sha1", "-pkeyopt", "rsa_mgf1_md:sha1")


@pytest.fixture(scope="module")
def expected():
    with Board() as board:
        vpu = Vpu(board.devmem())
        vpu.power_up()
        return vpu.infer(FRAME)


@pytest.fixture
def runtime(made):
    with Board("vpu-secure", settings={"boot": "none", "chip_key": made.key, "efuse": "5a" * 32}) as board:
        yield Runtime(board.devmem())
        assert board.findings == []


def code_of(action, *arguments, **options):
    with pytest.raises(LoadError) as raised:
        action(*arguments, **options)
    return raised.value.code


def test_protected_models_give_the_plain_ones_boxes_by_either_route(runtime, made, expected):
    runtime.spacc.boot([path.read_bytes() for path in (made.shapes[0], made.small[0], made.fused)])
    envelope = bytearray(made.shapes[1].read_bytes())
    contexts = [
        runtime.load(made.shapes[0].read_bytes(), envelope, to_vpu=True),
        runtime.load(made.fused),
        runtime.load(made.fused, to_vpu=True),
    ]
    envelope[:] = bytes(len(envelope))
    small = runtime.load(*made.small, to_vpu=True)
    for context in contexts * 2:
        assert context.infer(FRAME) == expected
        assert small.infer(builtin.frame_bytes(small.description.width, small.description.height))
    assert contexts[0].description == runtime.load(PLAIN).description


def test_each_failure_has_its_code_and_leaves_the_board_usable(runtime, made, expected):
    model, envelope = (path.read_bytes() for path in made.shapes)
    damaged = model[:5000] + bytes([model[5000] ^ 1]) + model[5001:]
    assert code_of(runtime.load, model[:-1], envelope) == ErrorCode.MODEL_INVALID
    runtime.spacc.boot([model, damaged, made.foreign[0].read_bytes()])
    for arguments, code in [
        ((model, envelope[:100]), -14),
        ((model, b""), -14),
        ((model, envelope[:-1] + bytes([envelope[-1] ^ 1])), -14),
        ((model, made.small[1]), -15),
        ((damaged, envelope), -15),
        (made.foreign, -16),
        (made.small, -5),
    ]:
        assert code_of(runtime.load, *arguments) == code
        with runtime.load(model, envelope) as context:
            assert context.infer(FRAME) == expected
    assert code_of(context.infer, FRAME) == ErrorCode.CTX_INVALID


def test_what_plain_models_may_do_and_encrypted_ones_refuse(runtime, made, expected):
    plain, secret = runtime.load(PLAIN), runtime.load(*made.shapes, flags=0x200)
    weights, working = (
        runtime.memory.buffer(0x8100_0000, len(PLAIN)),
        runtime.memory.buffer(0x8200_0000, plain.working_size),
    )
    others = [
        runtime.load(PLAIN, flags=0x20, share_with=plain),
        runtime.load(PLAIN, weight_memory=weights, flags=0x200),
        plain.duplicate(),
    ]
    assert code_of(secret.infer, FRAME) == -5
    for context in (secret, others[1]):
        context.set_working_memory(working)
    plain.close()
    runtime.load(builtin.fallback_bytes())  # It must not take the room of weights that are still shared.
    assert [context.infer(FRAME) for context in (secret, *others)] == [expected] * 4
    assert (weights.read(), working.read(0, len(FRAME))) == (PLAIN, FRAME)
    assert code_of(runtime.load, *made.shapes, flags=Flag.SHARE_WEIGHTS, share_with=secret) == -5
    assert code_of(runtime.load, *made.shapes, weight_memory=weights) == code_of(secret.duplicate) == -5


def test_blank_fuses_are_written_once(made, expected):
    with Board("vpu-secure", settings={"efuse": "blank"}, model=made.fused) as board:
        runtime = Runtime(board.devmem())
        assert code_of(runtime.load, made.fused) == -14
        Spacc(runtime.memory).burn_fuses(b"\x5a" * 32)
        assert code_of(runtime.spacc.burn_fuses, bytes(32)) == ErrorCode.FAIL
        assert runtime.load(made.fused).infer(FRAME) == expected


def test_infer_gives_the_same_detections(cli, made):
    picture, secure = (
        ROOT / "docs/pictures/first-frame.png",
        ("--board", "vpu-secure", "--model", made.shapes[0], "--key", made.shapes[1]),
    )
    plain = cli("infer", picture, "--json", "-")
    assert cli("infer", picture, *secure, "--set", f"chip_key={made.key}", "--json", "-") == plain
    assert len(json.loads(plain.stdout)["detections"]) >= 3
    assert "KEY_INVALID (-14)" in cli("infer", picture, *secure, "--set", f"chip_key={made.other_key}").stderr
    cli("infer", picture, *secure, "--set", f"chip_key={made.public}").assert_refused("private key")
    cli("infer", picture, *secure[2:]).assert_refused("--board vpu-secure")


@pytest.mark.parametrize("arch", ARCHES)
def test_the_c_example_gives_the_plain_boxes_by_every_route(arch, tmp_path, expected):
    cross = gnu_tool(arch, "gcc").removesuffix("gcc")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = ["make", "-sC", ROOT / "examples/protected_models", f"BUILD={tmp_path}", f"CROSS_COMPILE={cross}"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    boxes = "".join(
        "  class {5} score {4:.2f} ({0:.1f},{1:.1f})-({2:.1f},{3:.1f})\n".format(*box) for box in expected[:3]
    )
    assert done.stdout.count(f"model 0, 320x320: {len(expected)} boxes\n{boxes}model 1, ") == 3, done
    assert "passed: no findings" in done.stderr


def test_the_c_boot_step(made):
    folder = ROOT / "driver/c"
    source = """#include "vpudrv_spacc.h"
    int main(void) {
        struct vpudrv vpu; const struct vpudrv_description *about;
        vpudrv_init(&vpu), vpudrv_power_up();
        if (vpudrv_boot_add((void *)0x81000000, SIZE - 1, 0, 0) != -6) return 1;
        if (vpudrv_boot_add((void *)0x81000000, SIZE, 0, 0)) return 1;
        vpudrv_boot_lock();
        if (vpudrv_boot_add((void *)0x81000000, SIZE, 0, 0) != -5) return 2;
        if (vpudrv_select_model(&vpu, vpudrv_booted_model(0), &about)) return 3;
        if (vpudrv_decrypt(&vpu, vpudrv_booted_model(0), 0)) return 3;
        return vpudrv_infer(&vpu, 10000) || !vpu.box_count || about->labels[0] != 'r';
    }"""
    model = made.fused.read_bytes()
    program = build(
        [source, *folder.glob("vpudrv*.[cS]")],
        arch="aarch64",
        target="bare",
        linker_script=folder / "vpudrv.ld",
        flags=["-I", folder, f"-DSIZE={len(model)}"],
    )
    with Board("vpu-secure", settings={"boot": "none", "efuse": "5a" * 32}) as board:
        board.devmem().buffer(0x8100_0000, len(model)).write(0, model)
        result = board.run(program)
    assert (result.exit_code, result.findings) == (0, [])


def openssl(*arguments, input):
    command = shutil.which("openssl") or pytest.skip("openssl is not installed")
    return subprocess.run([command, *arguments], input=input, capture_output=True, check=True).stdout


def test_openssl_opens_what_we_wrote(cli, made):
    plain = struct.pack("<8sQQ24x16s", b"RKNN", 6, 1000, b"sixteen bytes...") + PLAIN
    Path("real.rknn").write_bytes(plain)
    cli("model", "encrypt", "--model", "real.rknn", "--rk-pubkey", made.public).assert_refused(
        "also an input", "--output-dir"
    )
    assert (
        cli("model", "encrypt", "--model", "real.rknn", "--rk-pubkey", made.public, "--output-dir", "out").status == 0
    )
    model, envelope = Path("out/real.rknn").read_bytes(), Path("out/real_key.bin").read_bytes()
    assert (len(envelope), envelope[:16]) == (272, b"RKKE" + struct.pack("<3I", 1, 2048, 0))
    assert model[:64] == plain[:24] + b"RKCE" + struct.pack("<3IQ", 1, 2, 0, len(PLAIN)) + plain[48:64]
    secret = openssl("pkeyutl", "-decrypt", "-inkey", made.key, *OAEP, input=envelope[16:])
    assert (
        openssl("enc", "-d", "-aes-256-ctr", "-K", secret[:32].hex(), "-iv", secret[32:].hex(), input=model[64:])
        == PLAIN
    )


def test_we_load_what_openssl_made(runtime, made, expected):
    key, iv = bytes(range(32)), b"\xff" * 15 + b"\xf0"  # The counter wraps round.
    body = openssl("enc", "-aes-256-ctr", "-K", key.hex(), "-iv", iv.hex(), input=PLAIN)
    wrapped = openssl("pkeyutl", "-encrypt", "-pubin", "-inkey", made.public, *OAEP, input=key + iv)
    header = struct.pack("<8sQQ4s3IQ16x", b"RKNN", 6, len(body), b"RKCE", 1, 2, 0, len(body))
    assert runtime.load(header + body, b"RKKE" + struct.pack("<3I", 1, 2048, 0) + wrapped).infer(FRAME) == expected


def test_keys_are_private_and_bad_input_is_refused(cli, made):
    before = made.key.read_bytes(), made.public.read_bytes()
    cli("model", "keygen", "-o", made.key.parent).assert_refused("never overwritten")
    assert (made.key.read_bytes(), made.public.read_bytes()) == before and made.key.stat().st_mode & 0o777 == 0o600
    encrypt = ("model", "encrypt", "--model")
    cli(*encrypt, "builtin").assert_refused("either")
    cli(*encrypt, "builtin", "--rk-pubkey", made.key).assert_refused("public half")
    cli(*encrypt, "builtin", "--efuse", "12").assert_refused("64 hex digits")
    cli(*encrypt, made.fused, "--rk-pubkey", made.public).assert_refused("already encrypted")
    cli(*encrypt, made.public, "--efuse", "test").assert_refused("not a .cmod")
    assert os.listdir() == []
