"""How large gigatoken's cache of words has grown.

It keeps every distinct word that it meets, and can neither report its size nor be emptied. So the size is estimated
from the ids, and the encoder is loaded anew when it passes a limit. Ordinary text repeats its words, and seldom does.
"""

import os
from threading import Lock, get_ident

import numpy as np

from tokstat.loaders.tokenizer import Ids, Vocabulary

BYTES_A_THREAD = 96 << 20
"""gigatoken has a cache for each thread that calls it."""
_BYTES_A_WORD, _BYTES_A_TOKEN = 64, 8
_ONE_IN = 64
"""The words whose hash divides by this stand for all."""
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class CacheGauge:
    def __init__(self, vocabulary: Vocabulary) -> None:
        # A word runs from a space to the next. The encoder's own splits are finer, so the estimate errs upwards.
        self._opens_word = np.array([piece[:1] == b" " for piece in vocabulary.pieces]) & ~vocabulary.blank
        self._seen: set[int] = set()
        self._threads: set[int] = set()
        self._bytes = 0
        self._lock = Lock()

    def overflows(self, ids: Ids) -> bool:
        """Add a batch's words. If the cache is now over its limit, say so, and start again from an empty one."""
        if not len(ids.flat):
            return False
        opens = self._opens_word.take(ids.flat)
        opens[ids.bounds[:-1][ids.counts > 0]] = True
        edges = np.append(np.flatnonzero(opens), len(opens))
        mixed = (ids.flat + 1).view(np.uint64)
        mixed *= _MIXER
        mixed ^= mixed >> np.uint64(29)
        hashes = np.diff(np.cumsum(mixed, out=mixed).take(edges[1:] - 1), prepend=np.uint64(0))
        chosen = np.flatnonzero(hashes % np.uint64(_ONE_IN) == 0)
        tokens = dict(zip(hashes.take(chosen).tolist(), (edges[chosen + 1] - edges[chosen]).tolist(), strict=True))
        with self._lock:
            new = [word for word in tokens if word not in self._seen]
            self._seen.update(new)
            self._threads.add(get_ident())
            self._bytes += _ONE_IN * sum(_BYTES_A_WORD + _BYTES_A_TOKEN * tokens[word] for word in new)
            if self._bytes <= BYTES_A_THREAD * min(len(self._threads), os.cpu_count() or 1):
                return False
            self._seen, self._threads, self._bytes = set(), set(), 0
            return True
