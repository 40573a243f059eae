"""Turns an exception in a user's device model into one that names the user's line."""

from __future__ import annotations

import os
import sysconfig
import traceback
from collections.abc import Callable
from types import CodeType

from vpuemu.errors import DeviceModelError, InputError, RunEnded

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def is_users_file(file: str) -> bool:
    import vpumodel

    libraries = (sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
    return not file.startswith((_PACKAGE, os.path.dirname(vpumodel.__file__) + os.sep, "<", *libraries))


def at_definition(method: Callable[..., object], problem: object) -> DeviceModelError:
    code: CodeType = method.__code__
    return DeviceModelError(f"{_shown(code.co_filename)}:{code.co_firstlineno}: in {code.co_name}: {problem}")


def blame_model(error: Exception, during: str = "", method: Callable[..., object] | None = None) -> None:
    """Raise ``DeviceModelError`` if the error came through a user's code, or from the call of a user's ``method``."""
    if isinstance(error, RunEnded | DeviceModelError | BrokenPipeError):
        return
    problem = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}".removesuffix(": ")
    problem += f" (during {during})" if during else ""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users_file(frame.filename)]
    if isinstance(error, SyntaxError) and error.filename and is_users_file(error.filename):
        raise DeviceModelError(f"{_shown(error.filename)}:{error.lineno}: SyntaxError: {error.msg}") from error
    if frames:
        frame = frames[-1]
        raise DeviceModelError(f"{_shown(frame.filename)}:{frame.lineno}: in {frame.name}: {problem}") from error
    if method is not None and is_users_file(method.__code__.co_filename):
        raise at_definition(method, problem) from error


def _shown(file: str) -> str:
    return file.removeprefix(os.getcwd() + os.sep)
