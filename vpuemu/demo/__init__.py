"""The firmware that ``vpuemu demo`` runs. Its argument, a rule's id, plants the mistake that trips that rule."""

from pathlib import Path

__all__ = ["BUGS", "FIRMWARE", "SOURCE"]

FIRMWARE = Path(__file__).with_name("demo.elf")
SOURCE = Path(__file__).with_name("demo.c")
BUGS = (
    "clock-before-reset",
    "write-while-off",
    "not-settled",
    "start-disabled",
    "task-not-configured",
    "bad-task-type",
    "missing-fifo-flush",
    "start-while-busy",
    "clock-gated-while-busy",
    "dma-address",
    "dma-overlap",
    "bad-model",
    "read-before-done",
    "access-width",
    "no-such-register",
    "poll-never-completes",
)
