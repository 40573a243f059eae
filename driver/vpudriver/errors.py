"""The driver's errors. Each message is one line."""

from __future__ import annotations

from enum import IntEnum


class DriverError(Exception):
    """The base of every error that the driver raises on purpose."""


class AccessError(DriverError, ValueError):
    """A mapping, an access or a value was refused before it reached the hardware."""


class PollTimeout(DriverError, TimeoutError):
    """A field did not take the awaited value in time."""


class VpuError(DriverError):
    """The VPU did not do its job."""


class VpuNotReady(VpuError):
    """The device is off, has no firmware, or has no job to report on."""


class VpuBusy(VpuError):
    """A job is still running."""


class VpuTimeout(VpuError, PollTimeout):
    """The device did not answer in time. ``Vpu.reset()`` recovers it."""


class VpuJobFailed(VpuError):
    """The job ended with ERROR. ``code`` is the value of INT.ERROR_CODE."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message, code)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[0])


class VpuBadOutput(VpuError):
    """The job's output cannot be true."""


class VpuInUse(VpuError):
    """A kernel driver owns the device, or another process has kept its lock for too long."""


class ModelCorrupted(VpuError):
    """A model failed its checks, and there is no sound one to use instead."""


class ErrorCode(IntEnum):
    """The vendor's numbers."""

    FAIL = -1
    MALLOC_FAIL = -4
    PARAM_INVALID = -5
    MODEL_INVALID = -6
    CTX_INVALID = -7
    KEY_INVALID = -14
    DECRYPT_FAILED = -15
    SOC_BIND_FAILED = -16


class LoadError(DriverError):
    """A model could not be loaded or decrypted, or a context was misused."""

    def __init__(self, message: str, code: ErrorCode) -> None:
        super().__init__(message, code)
        self.code = code

    def __str__(self) -> str:
        return f"{self.code.name} ({self.code.value}): {self.args[0]}"
