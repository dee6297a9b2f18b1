"""Token boundaries against a list of words that are each cut once, between two morphemes."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tokstat.corpus.batch import Batch
from tokstat.languages import UNKNOWN_LANGUAGE
from tokstat.loaders import Tokenizer
from tokstat.measure.encoding import encode
from tokstat.measure.metrics import LOSSY_ABOVE, ratio
from tokstat.measure.pieces import opens_piece

_BATCH_WORDS = 20_000


@dataclass(frozen=True)
class GoldWords:
    path: Path
    words: list[tuple[str, str]]
    """Each as the text before its boundary and the text after."""
    language: str | None = None
    """As the user typed it, if they did."""

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def sha256(self) -> str:
        return hashlib.sha256("\n".join(map("\t".join, self.words)).encode()).hexdigest()


def _count(tokenizer: Tokenizer, name: str, words: list[tuple[str, str]]) -> list[int]:
    """Words that are split; those cut at their gold boundary; token boundaries inside words; lost characters."""
    space = "" if tokenizer.adds_space else " "
    batch = Batch(UNKNOWN_LANGUAGE, [space + first + rest for first, rest in words], name)
    encoding = encode(tokenizer, batch)
    owners = np.repeat(np.arange(len(words)), encoding.ids.counts)
    word_starts = batch.starts[:-1] + len(space)
    gold = word_starts + [len(first.encode()) for first, _ in words]
    in_word = encoding.ends > word_starts.take(owners)  # unlike a token that is only the leading space
    boundaries = np.maximum(np.bincount(owners[in_word], minlength=len(words)) - 1, 0)
    at_gold = np.isin(gold, encoding.starts[opens_piece(encoding)]) & (boundaries > 0)
    return [int(np.count_nonzero(boundaries)), int(at_gold.sum()), int(boundaries.sum()), len(encoding.lost)]


def score_morphemes(tokenizer: Tokenizer, gold: GoldWords) -> dict[str, Any]:
    """As in MorphScore, a word that is one token counts neither for nor against."""
    starts = range(0, len(gold.words), _BATCH_WORDS)
    counts = [_count(tokenizer, gold.name, gold.words[start : start + _BATCH_WORDS]) for start in starts]
    split, matched, boundaries, lost = np.sum(counts, axis=0).tolist()
    return {
        "morpheme_words": len(gold.words),
        "morpheme_split_words": split,
        "morph_score": ratio(matched, split),
        "morph_precision": ratio(matched, boundaries),
        "morpheme_lossy": lost > LOSSY_ABOVE * sum(len(first + rest) for first, rest in gold.words),
    }
