"""The exit statuses of every command."""

from enum import IntEnum


class ExitStatus(IntEnum):
    SUCCESS = 0
    FINDING = 1
    BAD_INPUT = 2
    GUEST_FAILED = 3
    NOT_MODELLED = 4
    INTERNAL_ERROR = 70  # EX_SOFTWARE. Python's own 1 would pass for a finding.
    INTERRUPTED = 130
    OUTPUT_CLOSED = 141
