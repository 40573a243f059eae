"""The cases worth building on: for each feature, the cheapest that reaches it."""

from __future__ import annotations

import itertools
import statistics
from collections import Counter
from collections.abc import Collection
from random import Random
from typing import NamedTuple

from vpuemu.fuzz.target import Case

MOST_CASES = 5000
_CLEARLY_CHEAPER = 0.75


class Entry(NamedTuple):
    case: Case
    cost: int


class Corpus:
    def __init__(self) -> None:
        self._owners: dict[int, Entry] = {}
        self._owned: Counter[Entry] = Counter()
        self._odds: tuple[list[Case], list[float]] | None = None
        self._seen: set[int] = set()

    def __copy__(self) -> Corpus:
        twin = Corpus()
        twin._owners, twin._owned, twin._seen = self._owners.copy(), self._owned.copy(), self._seen.copy()
        return twin

    def __len__(self) -> int:
        return len(self._owned)

    @property
    def cases(self) -> list[Case]:
        return [entry.case for entry in self._owned]

    def is_new(self, features: Collection[int]) -> bool:
        return not self._seen.issuperset(features) and len(self._owned) < MOST_CASES

    def gains(self, features: Collection[int], cost: int) -> list[int]:
        """The features that it lacks, or reaches only at a clearly higher cost."""
        owners, has_room, bar = self._owners, len(self._owned) < MOST_CASES, cost / _CLEARLY_CHEAPER
        return [each for each in features if (owners[each][1] > bar if each in owners else has_room)]

    def add(self, entry: Entry, features: Collection[int]) -> None:
        for each in self.gains(features, entry.cost):
            if earlier := self._owners.get(each):
                self._owned[earlier] -= 1
                if not self._owned[earlier]:
                    del self._owned[earlier]
            self._owners[each] = entry
            self._owned[entry] += 1
            self._seen.add(each)
            self._odds = None

    def pick(self, chance: Random) -> Case:
        """A long case has got further than a short one. A slow one is picked less, and so gets no more of the time."""
        if not self._owned:
            return ()
        if self._odds is None:
            usual = 2 * statistics.median(entry.cost for entry in self._owned)
            weights = (min(len(case) + 1, 10) * min(usual / cost, 1) for case, cost in self._owned)
            self._odds = self.cases, list(itertools.accumulate(weights))
        return chance.choices(self._odds[0], cum_weights=self._odds[1])[0]
