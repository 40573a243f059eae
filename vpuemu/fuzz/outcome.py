"""What a campaign gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vpuemu.fuzz.sensitivity import StepEffects
    from vpuemu.report.coverage import Use


@dataclass(frozen=True, kw_only=True)
class Failure:
    """One bug. ``steps`` are the lines of ``reproducer``, which ``command`` replays and ``test`` checks."""

    kind: str
    message: str
    steps: tuple[str, ...]
    reproducer: Path
    test: Path
    command: str
    run: int
    seconds: float


@dataclass(kw_only=True)
class FuzzResult:
    """``lines`` says, by source file, whether each line was reached."""

    runs: int = 0
    seconds: float = 0
    interrupted: bool = False
    corpus: int = 0
    failures: list[Failure] = field(default_factory=list)
    rules: dict[str, Path] = field(default_factory=dict)
    unreached_rules: list[str] = field(default_factory=list)
    job: Path | None = None
    lines: dict[str, dict[int, bool]] = field(default_factory=dict, repr=False)
    notes: list[str] = field(default_factory=list)
    _registers: list[Use] = field(default_factory=list, repr=False)
    _steps: list[StepEffects] = field(default_factory=list, repr=False)
