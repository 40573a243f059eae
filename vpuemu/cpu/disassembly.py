"""Instructions as text, for messages."""

from __future__ import annotations

from vpuemu.cpu.arch import AARCH64, Arch


def disassemble(arch: Arch, code: bytes, address: int, *, thumb: bool, count: int) -> list[tuple[str, str]]:
    """Return (mnemonic, operands) for up to ``count`` instructions, stopping at one that cannot be read."""
    import capstone  # type: ignore[import-untyped,unused-ignore]

    if arch is AARCH64:
        decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    else:
        decoder = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB if thumb else capstone.CS_MODE_ARM)
    return [(mnemonic, operands) for _, _, mnemonic, operands in decoder.disasm_lite(code, address, count)]
