"""The folder that ``vpuemu model c`` writes: the model as C, the sources that it needs, and a Makefile."""

from __future__ import annotations

import importlib.resources
import math
import re
from pathlib import Path
from typing import NamedTuple

import jinja2

from vpuemu.errors import InputError
from vpuemu.toolchain.c_network import CNetwork
from vpuemu.userfiles import OutputFile
from vpumodel.graph import Model

_SUPPORT = (
    *("vpunet.h", "vpunet_int8.c", "vpunet_float.c", "vpudrv.h", "vpudrv_regs.h", "vpudrv_nms.h", "vpudrv_nms.c"),
    *("vpudrv_host.h", "vpudrv_host.c", "vpudrv_printf.c", "vpudrv_string.c", "vpudrv_start.S", "vpudrv.ld"),
)
_SIGNATURE = b"Written by 'vpuemu model c'"


class Project(NamedTuple):
    generated: dict[str, bytes]
    sections: dict[str, tuple[int, str]]
    """The bytes that the model puts in each section, and what they are."""

    def write(self, folder: Path) -> None:
        """Write over an earlier project, but not over someone's own Makefile or sources."""
        for name in self.generated:
            if (folder / name).is_file() and _SIGNATURE not in (folder / name).read_bytes()[:200]:
                raise InputError(f"{folder} already has a {name} of its own: choose another folder")
        folder.mkdir(parents=True, exist_ok=True)
        shipped = importlib.resources.files("vpuemu.driver_c")
        for name, content in (self.generated | {name: (shipped / name).read_bytes() for name in _SUPPORT}).items():
            OutputFile(folder / name).write(content)


def engine_project(model: Model, name: str = "model") -> Project:
    if not re.fullmatch(r"(?!vpudrv|vpunet|engine_main$)[a-z][a-z0-9_]{0,39}", name):
        raise InputError(f"{name!r} cannot name an engine: use lower-case letters, digits and _, such as fallback")
    network = CNetwork(model)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("vpuemu.toolchain"), trim_blocks=True, keep_trailing_newline=True
    )
    facts = {
        "signature": _SIGNATURE.decode(),
        "name": name,
        "NAME": name.upper(),
        "model": model,
        "network": network,
        "int8_sizes": [math.prod(tensor.shape) for tensor in model.tensors[: len(model.layers) + 1]],
        "labels": [_c_string(label) for label in model.labels],
        "iou_q15": int(model.head.iou_threshold * 32768 + 0.5),
    }
    files = {f"{name}.h": "model.h", f"{name}.c": "model.c", "engine_main.c": "engine_main.c", "Makefile": "Makefile"}
    return Project(
        {file: templates.get_template(f"{template}.in").render(facts).encode() for file, template in files.items()},
        {
            ".rodata": (network.constant_bytes, "bytes of weights and tables"),
            ".bss": (network.arena.size, "bytes of buffers, shared among the layers"),
        },
    )


def _c_string(text: str) -> str:
    return '"' + "".join(chr(b) if re.match(rb"[\w ]", bytes([b])) else f"\\{b:03o}" for b in text.encode()) + '"'
