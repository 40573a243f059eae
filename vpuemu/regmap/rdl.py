"""Compile SystemRDL into a register map. Importing this is slow: go through ``vpuemu.regmap.load``."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from systemrdl.compiler import RDLCompiler
from systemrdl.messages import MessagePrinter, RDLCompileError, Severity
from systemrdl.node import AddressableNode, AddrmapNode, FieldNode, Node, RegNode
from systemrdl.preprocessor.perl_preprocessor import PerlPreprocessor
from systemrdl.source_ref import DetailedFileSourceRef, SourceRefBase

from vpuemu.errors import InputError
from vpuemu.regmap.model import Block, EnumValue, Field, ReadEffect, Register, RegisterMap, WriteEffect

_WRITE_EFFECTS: dict[str, WriteEffect] = {
    "woclr": "one-clears",
    "woset": "one-sets",
    "wot": "one-toggles",
    "wzc": "zero-clears",
    "wzs": "zero-sets",
    "wzt": "zero-toggles",
    "wclr": "clears",
    "wset": "sets",
}
_READ_EFFECTS: dict[str, ReadEffect] = {"rclr": "clears", "rset": "sets"}


class _ErrorCollector(MessagePrinter):
    """Keeps the compiler's errors, one line each, instead of printing them."""

    def __init__(self) -> None:
        self.errors: list[str] = []

    def print_message(self, severity: Severity, text: str, src_ref: SourceRefBase | None) -> None:
        if severity >= Severity.ERROR:
            place = f"{src_ref.path}:{src_ref.line}: " if isinstance(src_ref, DetailedFileSourceRef) else ""
            self.errors.append(place + " ".join(text.split()))


def read_rdl(paths: Sequence[Path]) -> tuple[RegisterMap, list[Path]]:
    """Compile the files in order. Return the last address map that they define, and the files that they include."""
    collector = _ErrorCollector()
    compiler = RDLCompiler(message_printer=collector)
    included: list[Path] = []
    try:
        for path in paths:
            _refuse_perl(compiler, path)
            included += map(Path, compiler.compile_file(str(path)).included_files)
        top = compiler.elaborate().top
    except RDLCompileError as error:
        raise InputError(collector.errors[0] if collector.errors else str(error)) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} or a file that it includes is not UTF-8 text") from None

    nodes = (node for node in top.descendants(unroll=True) if isinstance(node, RegNode))
    registers = sorted((_register(node, top) for node in nodes), key=lambda register: register.address)
    return RegisterMap(top.inst_name, tuple(registers), _blocks(top), _description(top)), included


def _refuse_perl(compiler: RDLCompiler, path: Path) -> None:
    preprocessor = PerlPreprocessor(compiler.env, str(path), [])
    _, has_perl = preprocessor.get_perl_segments(preprocessor.tokenize())
    if has_perl:
        raise InputError(f"{path} holds embedded Perl (<% ... %>), which would run code: expand it first")


def _blocks(top: AddrmapNode) -> tuple[Block, ...]:
    """A map made only of address maps has a block for each; any other is one block."""
    children = [child for child in top.children(unroll=True) if isinstance(child, AddressableNode)]
    nodes: Sequence[AddressableNode] = children if all(isinstance(child, AddrmapNode) for child in children) else [top]
    blocks = (
        Block(
            node.get_path_segment(),
            node.absolute_address,
            max(node.size, _user_property(node, "block_size") or 0),
            _description(node),
        )
        for node in nodes
    )
    return tuple(sorted(blocks, key=lambda block: block.address))


def _register(node: RegNode, top: AddrmapNode) -> Register:
    fields = tuple(_field(field) for field in node.fields())
    reset = 0
    for field in fields:
        reset |= field.reset << field.lsb
    size = node.get_property("regwidth")
    return Register(
        path=node.get_rel_path(top),
        address=node.absolute_address,
        size=size,
        reset=reset,
        fields=fields,
        access_sizes=tuple(bits for bits in (8, 16, 32, 64) if node.get_property("accesswidth") <= bits <= size),
        description=_description(node),
        provenance=str(_user_property(node, "provenance") or ""),
    )


def _field(node: FieldNode) -> Field:
    reset, encoding = node.get_property("reset"), node.get_property("encode")
    on_write, on_read = node.get_property("onwrite"), node.get_property("onread")
    return Field(
        name=node.inst_name,
        lsb=node.low,
        width=node.width,
        reset=reset if isinstance(reset, int) else 0,
        readable=node.is_sw_readable,
        writable=node.is_sw_writable,
        on_write=_WRITE_EFFECTS.get(on_write.name, "store") if on_write else "store",
        on_read=_READ_EFFECTS.get(on_read.name, "none") if on_read else "none",
        write_once=node.get_property("sw").name in ("w1", "rw1"),
        single_pulse=node.get_property("singlepulse"),
        values=tuple(EnumValue(item.name, item.value, item.rdl_desc or "") for item in encoding or ()),
        description=_description(node),
    )


def _user_property(node: Node, name: str) -> Any:
    return node.get_property(name) if name in node.list_properties(include_native=False) else None


def _description(node: Node) -> str:
    return " ".join((node.get_property("desc") or "").split())
