import random
from contextlib import suppress

import pytest

from tests.hardening.parsers import PARSERS, REFUSALS

PIECES = [b"", b"\0", b"-1", b"0", b"\xff\xff\xff\x7f", b"\xff" * 8, b"9" * 30, b"\n", b'"']


def damaged(sample, chance):
    data = bytearray(sample)
    for _ in range(chance.randint(1, 3)):
        at, piece = chance.randrange(len(data)), chance.choice([*PIECES, chance.randbytes(1)])
        data[at : at + chance.choice([len(piece), len(piece), 1])] = piece
    return bytes(data)


@pytest.mark.parametrize("name", PARSERS)
def test_sound_input_is_taken_and_damaged_input_is_at_worst_refused(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples, parse = PARSERS[name]()
    for sample in samples:
        parse(sample)
    chance = random.Random(0)
    for _ in range(50):
        with suppress(REFUSALS):
            parse(damaged(chance.choice(samples), chance))
