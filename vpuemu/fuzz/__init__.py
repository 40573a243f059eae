"""Fuzzing of device models and of drivers. The names in ``__all__``, and the module ``strategies``, are public."""

from vpuemu.fuzz.api import check_driver, check_sequence, fuzz_driver, fuzz_sequences
from vpuemu.fuzz.outcome import Failure, FuzzResult

__all__ = ["Failure", "FuzzResult", "check_driver", "check_sequence", "fuzz_driver", "fuzz_sequences"]
