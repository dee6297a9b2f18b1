"""Counting how often a corpus uses each token, and setting some of its text aside."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128

from tokstat.corpus import Corpus
from tokstat.corpus.sampling import KEY_RANGE, Reservoir, hash_keys, read_with_progress
from tokstat.measure.encoding import ask
from tokstat.tokenizer.base import Tokenizer

HELD_OUT_SHARE = 0.05
HELD_OUT_BYTES = 300_000


@dataclass(frozen=True)
class Usage:
    counts: NDArray[np.int64]
    """By id, in the whole corpus."""
    counts_without_held_out: NDArray[np.int64]
    held_out: dict[str, list[str]]
    """For each language, the segments with the lowest hashes. A very small corpus may have none."""
    corpus_hash: str


def count_usage(corpus: Corpus, tokenizer: Tokenizer) -> Usage:
    def reservoir() -> Reservoir[str]:
        return Reservoir(HELD_OUT_BYTES, lambda text: len(text.encode()), int(HELD_OUT_SHARE * KEY_RANGE))

    counts, digest = np.zeros(len(tokenizer.vocabulary.pieces), np.int64), xxh3_128()
    lowest = defaultdict[str, Reservoir[str]](reservoir)
    for batch in read_with_progress(corpus.batches(), "Counting the tokens", corpus.size):
        counts += np.bincount(ask(tokenizer, tokenizer.ids, batch, range(len(batch.texts))).flat, minlength=len(counts))
        lowest[batch.language].add(hash_keys(batch.encoded, corpus.reading.seed), batch.texts.__getitem__)
        digest.update(batch.data)
    repeats = sum((found.counts() for found in lowest.values()), Counter[str]())
    ids, rest = tokenizer.ids(list(repeats)), counts.copy()
    np.subtract.at(rest, ids.flat, np.repeat(np.array(list(repeats.values()), np.int64), ids.counts))
    return Usage(counts, rest, {language: found.items() for language, found in lowest.items()}, digest.hexdigest())
