"""Vendors' own files give their known counts and facts, and all that is made from them works."""

import json
import subprocess

import pytest

from tests.driver.recording import RecordingMemory
from tests.outside import outside
from tests.regmap.test_emit import import_text
from vpuemu import Board

MAPS = [
    *(f"svd/{name}.svd" for name in ("CMSDK_CM3", "nrf52805", "ATSAMD21E15A", "k210", "max32670")),
    "rdl/atxmega_spi/atxmega_spi.rdl",
    "rdl/accellera_example/accelera-generic_example.rdl",
    "rdl/caliptra/mbox_csr.rdl",
    "rdl/i3c_core/rdl/registers.rdl",
]
RIGHTS = {"rw": "read-write", "r": "read-only", "w": "write-only"}


@pytest.mark.parametrize("name", MAPS)
def test_counts_and_facts(cli, name):
    kind, _, file = name.partition("/")
    expected = json.loads(outside(f"{kind}/expected.json").read_text())["files"][file]
    listed = json.loads(cli("regs", outside(name), "--json", "--perl").stdout)["registers"]
    registers = {register["path"]: register for register in listed}
    assert len(listed) == len(registers) == expected["registers"]
    for fact in expected["facts"]:
        register = registers[fact.get("path") or fact["register"]]
        assert register["address"] == int(fact["address"], 16)
        if kind == "svd":
            assert [register[key] for key in ("size", "reset", "access")] == [
                fact["size"],
                int(fact["reset"], 16),
                fact["access"],
            ]
            assert ("modifiedWriteValues" in fact) == (register["fields"][0]["on_write"] == "one-clears")
        else:
            (field,) = (each for each in register["fields"] if each["name"] == fact["field"])
            assert f"{field['lsb'] + field['width'] - 1}:{field['lsb']}" == fact["bits"]
            assert (field["reset"], field["access"]) == (int(fact["reset"] or "0", 16), RIGHTS[fact["sw"]])
            assert field["on_read"] == {"rclr": "clears", "rset": "sets", None: "none"}[fact.get("onread")]
            assert field["single_pulse"] == fact.get("singlepulse", False)


@pytest.mark.parametrize(("name", "defines"), [*((name, []) for name in MAPS), (MAPS[-1], ["CONTROLLER_SUPPORT"])])
def test_each_gives_a_header_a_module_and_a_board(cli, tmp_path, name, defines):
    arguments = ("regs", outside(name), "--perl", *(f"-D{define}" for define in defines))
    assert cli(*arguments, "--emit", "c", "-o", "regs.h").status == 0
    (tmp_path / "use.c").write_text('#include "regs.h"\nint used;\n')
    for language in (["-xc", "-std=c11"], ["-xc++", "-std=c++17"]):
        subprocess.run(
            ["cc", *language, "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only", "use.c"], check=True
        )
    module = import_text(cli(*arguments, "--emit", "python").stdout)
    assert any(getattr(module, each)(RecordingMemory()) for each in module.__all__ if each.endswith("Registers"))

    entry = f"regmap = {json.dumps(str(outside(name)))}\nperl = true\ndefines = {json.dumps(defines)}\nbase = 0"
    (tmp_path / "board.toml").write_text(f"[[device]]\n{entry}\n")
    with Board(tmp_path / "board.toml") as board:
        for register in board.machine.regmap.registers:
            address, size = register.address, register.size // 8
            board.machine.bus.write(address, size, board.machine.bus.read(address, size))
        assert board.findings == []
    if defines:
        assert len(json.loads(cli(*arguments, "--json").stdout)["registers"]) == 376


def test_the_invalid_map_gives_its_file_and_line(cli):
    cli("regs", outside("rdl/nvdla/NVDLA_GLB.rdl"), "--perl").assert_refused(
        "NVDLA_GLB.rdl:40: Reference to 'c' not found"
    )
