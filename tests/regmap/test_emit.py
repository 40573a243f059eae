import subprocess
import sys
import types

import pytest

from tests.driver.recording import RecordingMemory
from vpuemu.regmap.emit_c import emit_c
from vpuemu.regmap.emit_python import emit_python
from vpuemu.regmap.load import load_regmap, shipped_regmap
from vpuemu.regmap.model import Block, EnumValue, Field, Register, RegisterMap

TEXT = 'ends */ #error no /* nests ??/\n""" + 1/0 + """ \\N \\u00 \x00 \u202e é \'\'\' "\\'
NAMES = ["class", "None", "int", "read", "Field", "__init__", "_x_", "2nd", "a-b", "a_b", "A_B", "name", "é", "*/", "'"]


def awkward_map():
    values = tuple(EnumValue(name, value, TEXT) for value, name in enumerate(NAMES))
    fields = tuple(Field(name, 4 * at, 4, values=values, description=TEXT) for at, name in enumerate(NAMES))
    paths = [*NAMES, "port[0].data", "port[1].data", "port_0", "BASE", "ORIGIN", "class.class"]
    registers = tuple(
        Register(path, 0x1_0000_0000 + 8 * at, 64, 1 << 63, fields, (64,), TEXT) for at, path in enumerate(paths)
    )
    return RegisterMap("9 */ lives", registers, (Block("9 */ lives", 0x1_0000_0000, 0x1000, TEXT),), TEXT)


def import_text(text):
    module = types.ModuleType("generated")
    exec(compile(text, "generated.py", "exec"), module.__dict__)
    return module


@pytest.mark.parametrize(("language", "standard"), [("c", "c11"), ("c++", "c++17")])
@pytest.mark.parametrize("compiler", [["cc"], [sys.executable, "-m", "ziglang", "cc"]], ids=["cc", "clang"])
def test_headers_compile_without_warnings_and_hold_the_right_values(tmp_path, language, standard, compiler):
    (tmp_path / "vpu.h").write_text(emit_c(load_regmap(shipped_regmap("vpu.rdl"))))
    (tmp_path / "awkward.h").write_text(emit_c(awkward_map()))
    (tmp_path / "use.c").write_text("""
        #include <assert.h>
        #include "vpu.h"
        #include "vpu.h"
        #include "awkward.h"
        static_assert(VPU_DMA_OUT_ADDR_ADDRESS == 0xff671018 && VPU_DMA_OUT_ADDR_OFFSET == 0x18, "");
        static_assert(VPU_DMA_IMG_SIZE_HEIGHT_MASK == 0xffff0000 && VPU_DMA_IMG_SIZE_HEIGHT_SHIFT == 16, "");
        static_assert(VPU_CORE_GLB_CTRL_RESET == 1 && VPU_CORE_TASK_CFG_TYPE_CNN == 2, "");
        static_assert(N9_LIVES_PORT_1_DATA_ADDRESS == 0x100000080 && sizeof N9_LIVES_PORT_1_DATA == 8, "");
        static_assert(~N9_LIVES_CLASS_NONE_MASK == 0xffffffffffffff0f, "");
        uint32_t use(void) { VPU_CORE_RSTN = 1; return VPU_CORE_STATE; }
    """)
    if compiler == ["cc"] and language == "c++" and subprocess.run(["cc", "-E", "-xc++", "/dev/null"]).returncode:
        pytest.skip("cc has no C++ front end")
    flags = ["-x", language, f"-std={standard}", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror"]
    result = subprocess.run([*compiler, *flags, "-c", "use.c"], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.filterwarnings("error")
def test_every_awkward_name_gets_its_own_working_accessor():
    module = import_text(emit_python(awkward_map()))
    memory = RecordingMemory()
    regs = module.N9LivesRegisters(memory)
    registers = [getattr(regs, name) for name, member in vars(type(regs)).items() if hasattr(member, "path")]
    registers += [regs.port_0_.data, regs.port_1.data, regs.class_2.class_]
    assert sorted(register.path for register in registers) == sorted(r.path for r in awkward_map().registers)

    regs.read.write(read_=3, class_=1, Field_=2)
    assert memory.accesses == [("write", 0x1_0000_0018, 8, 1 << 63 | 0x23001)]
    assert regs.read.read_.read().name == "read"
    assert [field.name for field in regs.read._fields.values()] == NAMES
    assert regs.__doc__ == 'ends */ #error no /* nests ??/ """ + 1/0 + """ \\N \\u00 <U+0000> <U+202E> é \'\'\' "\\'


def test_an_empty_map_imports():
    assert import_text(emit_python(RegisterMap("empty", (), ()))).__all__ == ["EmptyRegisters"]
