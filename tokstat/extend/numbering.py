"""Number the distinct texts of a long stream, in the order in which they first occur.

A dictionary of a corpus's words is too large for the processor's cache, so each lookup in it waits for memory. Sorting
the words' hashes is faster. As in the sampler, texts with the same 64-bit hash count as repeats: among a million
distinct words, the chance that any two share one is 3 in 100 million.
"""

from collections.abc import Iterable
from typing import AnyStr, Generic

import numpy as np
from numpy.typing import NDArray

_BATCH = 1 << 13


class Numbering(Generic[AnyStr]):
    """With a `separator`, which no text holds, the distinct texts are kept joined until the end. Otherwise a few
    of each batch stay behind among the freed ones, and such scattered memory is slow to use again.

    >>> numbering = Numbering(" ")
    >>> numbering.add(["to", "be", "or", "not", "to", "be"])
    >>> numbering.finish()
    (['to', 'be', 'or', 'not'], array([0, 1, 2, 3, 0, 1], dtype=int32))
    """

    def __init__(self, separator: AnyStr | None) -> None:
        self._separator: AnyStr | None = separator
        self._waiting: list[AnyStr] = []
        self._distinct: list[AnyStr] = []
        self._found: list[NDArray[np.int32]] = []
        # The distinct texts' hashes in ascending order, and the number of each.
        self._keys, self._numbers = np.zeros(0, np.int64), np.zeros(0, np.int32)

    def add(self, texts: Iterable[AnyStr]) -> None:
        self._waiting += texts
        if len(self._waiting) >= max(
            _BATCH, len(self._keys) // 32
        ):  # each batch copies the table, so they grow with it
            self._number_waiting()

    def finish(self) -> tuple[list[AnyStr], NDArray[np.int32]]:
        """Return the distinct texts, and for each text that was added, its index among them."""
        self._number_waiting()
        texts = self._distinct
        if self._separator:
            texts = [text for joined in texts for text in joined.split(self._separator)]
        return texts, np.concatenate(self._found)

    def _number_waiting(self) -> None:
        hashes = np.fromiter(map(hash, self._waiting), np.int64, len(self._waiting))
        keys, which = np.unique(hashes, return_inverse=True)
        places = np.searchsorted(self._keys, keys)
        is_new = self._keys.take(places, mode="clip") != keys if len(self._keys) else np.ones(len(keys), np.bool_)
        first = np.full(len(keys), len(hashes))
        np.minimum.at(first, which, np.arange(len(hashes)))
        new = np.sort(first[is_new])
        numbers = np.empty(len(keys), np.int32)
        numbers[~is_new] = self._numbers[places[~is_new]]
        numbers[which[new]] = len(self._keys) + np.arange(len(new))
        self._found.append(numbers[which])
        self._keys = np.insert(self._keys, places[is_new], keys[is_new])
        self._numbers = np.insert(self._numbers, places[is_new], numbers[is_new])
        texts, self._waiting = list(map(self._waiting.__getitem__, new.tolist())), []
        self._distinct += [self._separator.join(texts)] if self._separator and texts else texts
