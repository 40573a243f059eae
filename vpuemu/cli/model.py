"""``vpuemu model``"""

from __future__ import annotations

import json
import shlex
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from vpuemu.cli import model_convert, model_encrypt
from vpuemu.cli.options import read_model
from vpuemu.errors import InputError

if TYPE_CHECKING:
    from vpumodel.graph import Model


@click.group("model", no_args_is_help=False)
def command() -> None:
    """Convert, inspect, compile and encrypt detectors.

    In place of a .cmod file, 'builtin' and 'fallback' name the two built-in models.
    """


for each in (model_convert.command, model_encrypt.keygen, model_encrypt.encrypt):
    command.add_command(each)


def _load(path: str) -> tuple[bytes, Model]:
    from vpumodel import cmod, integrity
    from vpumodel.errors import ModelError
    from vpumodel.header import read_header

    data = read_model(path, cmod.MAX_FILE_SIZE)
    if data.startswith(b"RKNN"):
        raise InputError(f"{path} is a .rknn file, whose contents only a board can open: give the .cmod")
    try:
        integrity.verify(data)
        if extra := len(data) - read_header(data).length:
            raise ModelError(f"the file has {extra:,} bytes after the model's end")
        return data, cmod.unpack(data)
    except ModelError as error:
        remedy = (
            "run 'vpuemu model convert' on it first"
            if path.casefold().endswith(".onnx")
            else "convert or copy it again"
        )
        raise InputError(f"{path}: {error}; {remedy}") from None


@command.command()
@click.argument("path", metavar="MODEL.cmod")
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
def info(path: str, as_json: bool) -> None:
    """Describe a model: its input, head, operators and buffers."""
    from vpumodel.header import read_header
    from vpumodel.heads import count_classes
    from vpumodel.validate import count_operations

    data, model = _load(path)
    header, head, pixels = read_header(data), model.head, model.preprocessing
    facts: dict[str, object] = {
        "format": header.version,
        "file_bytes": header.length,
        "width": model.width,
        "height": model.height,
        "resize": pixels.resize,
        "order": pixels.order,
        "mean": pixels.mean,
        "std": pixels.std,
        "head": head.kind,
        "classes": count_classes(head.kind, [model.tensors[number].shape for number in head.inputs]),
        "score_threshold": round(head.score_threshold, 6),
        "iou_threshold": round(head.iou_threshold, 6),
        "max_boxes": model.max_boxes,
        "frame_bytes": header.frame_size,
        "output_bytes": header.output_size,
        "multiply_accumulates": count_operations(model),
    }
    operators = Counter(type(operator).__name__ for operator in model.operators)
    if as_json:
        click.echo(json.dumps(facts | {"operators": operators, "labels": model.labels}, indent=1))
        return
    facts["operators"] = ", ".join(f"{count} {name}" for name, count in operators.most_common())
    facts["labels"] = ", ".join(model.labels[:6]) + ", ..." * (len(model.labels) > 6) or "none"
    for name, value in facts.items():
        click.echo(f"{name.replace('_', ' '):<22}{f'{value:,}' if isinstance(value, int) else value}")


@command.command()
@click.argument("path", metavar="MODEL.cmod")
def verify(path: str) -> None:
    """Check a model's three CRCs and its structure. A damaged one gives status 2."""
    _load(path)
    click.echo(f"{path}: the header, sampled and full CRCs and the structure are right")


@command.command("c")
@click.argument("path", metavar="MODEL.cmod")
@click.option("-o", "--output", "folder", metavar="DIR", required=True, help="Write the sources and a Makefile here.")
@click.option("--name", default="model", show_default=True, help="The prefix of the C names, and the files' name.")
def to_c(path: str, folder: str, name: str) -> None:
    """Write a model as freestanding C, with a Makefile that links it into engine.elf."""
    from vpuemu.toolchain.c_project import engine_project

    project = engine_project(_load(path)[1], name)
    project.write(Path(folder))
    for section, (size, content) in project.sections.items():
        click.echo(f"{section:<9}{size:>12,}  {content}")
    click.echo(
        f"Build it, and see each section's final size: make -C {shlex.quote(folder)} CROSS_COMPILE=aarch64-linux-gnu-"
    )
