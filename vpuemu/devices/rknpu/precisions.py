"""The hardware's number formats, to and from NumPy."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ATOM_BITS = 128


class Precision(NamedTuple):
    """The groups are those of its weights. One that has none cannot be convolved, or not depthwise."""

    name: str
    bits: int
    dtype: str
    kernels_a_group: int = 0
    channels_a_group: int = 32
    depthwise_group: int = 0

    @property
    def is_float(self) -> bool:
        return "int" not in self.name

    @property
    def lanes(self) -> int:
        return ATOM_BITS // self.bits

    def decode(self, raw: Array) -> Array:
        """From bytes, along the last axis, to a type that holds each value exactly."""
        if self.name == "int4":
            pairs = raw.view(np.int8)
            nibbles: Array = np.stack((pairs << 4 >> 4, pairs >> 4), -1)
            return nibbles.reshape(*raw.shape[:-1], -1)
        if self.name == "fp16":
            return np.asarray(_halves().take(raw.view("<u2")), np.float32)
        if self.name == "bf16":
            return (raw.view("<u2").astype(np.uint32) << 16).view(np.float32)
        if self.name == "tf32":  # Only ten bits of the mantissa count.
            return np.asarray(raw.view("<u4") & 0xFFFF_E000).view(np.float32)
        return raw.view(self.dtype)

    def narrow(self, values: Array) -> Array:
        if self.is_float:
            return values.astype(self.dtype, copy=False)
        limit = 1 << self.bits - 1
        return np.asarray(np.clip(values, -limit, limit - 1), self.dtype)


@functools.cache
def _halves() -> Array:
    """A table is several times faster than NumPy's own conversion."""
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


# By code.
PRECISIONS = (
    Precision("int8", 8, "i1", 32, depthwise_group=64),
    Precision("int16", 16, "<i2"),
    Precision("fp16", 16, "<f2", 16, depthwise_group=32),
    Precision("bf16", 16, "", 16),
    Precision("int32", 32, "<i4"),
    Precision("fp32", 32, "<f4"),
    Precision("int4", 4, "", 64),
    Precision("tf32", 32, "", 16, 16),
)
