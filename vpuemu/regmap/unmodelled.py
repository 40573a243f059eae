"""Collects the properties that a reader finds and the machine does not act on."""

from __future__ import annotations

from vpuemu.regmap.model import Unmodelled


class UnmodelledList:
    def __init__(self) -> None:
        self._found: dict[str, Unmodelled] = {}

    def add(self, name: str, path: str) -> None:
        entry = self._found.get(name) or Unmodelled(name, 0, path)
        self._found[name] = entry._replace(uses=entry.uses + 1)

    def entries(self) -> tuple[Unmodelled, ...]:
        return tuple(sorted(self._found.values()))
