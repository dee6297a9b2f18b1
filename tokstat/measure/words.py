"""Finds the words of a batch and their scripts. This is done once, and shared by all tokenizers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tokstat.characters import CLASSES, KIND, LETTER, LETTER_SCRIPTS, MARK, MIXED, SCRIPTS, SPACE, UNSPACED
from tokstat.corpus.batch import Batch
from tokstat.errors import TokstatError
from tokstat.measure.icu import find_starts

WordUnit = Literal["unicode", "whitespace", "gold"]
Indexes = NDArray[np.intp]

# Han shares a writing system with each of these groups (UTS #39). A word takes the first of its scripts listed here.
_EAST_ASIAN = ("Han", "Katakana", "Hiragana", "Hangul", "Bopomofo")
_SYSTEMS = ({"Han", "Katakana", "Hiragana"}, {"Han", "Hangul"}, {"Han", "Bopomofo"})
_ELSEWHERE = 1 << len(_EAST_ASIAN)
_SCRIPT_BITS = np.array(
    [0, *(1 << _EAST_ASIAN.index(name) if name in _EAST_ASIAN else _ELSEWHERE for name in SCRIPTS[1:])], np.uint8
)


def _system(bits: int) -> int:
    """Return the script of a word whose letters are of several scripts, given as bits: Han, kana or Mixed."""
    names = [name for index, name in enumerate(_EAST_ASIAN) if bits >> index & 1]
    is_one_system = 0 < bits < _ELSEWHERE and any(system.issuperset(names) for system in _SYSTEMS)
    return SCRIPTS.index(names[0] if is_one_system else MIXED)


_SYSTEM_OF_BITS = np.array([_system(bits) for bits in range(2 * _ELSEWHERE)], np.uint8)


def spread(values: NDArray[np.integer], starts: Indexes, ends: Indexes, size: int) -> NDArray[np.integer]:
    """Return an array of `size` zeros in which each span is filled with its value. The spans must be in order."""
    edges = np.empty(2 * len(starts) + 2, np.intp)
    edges[0], edges[1:-1:2], edges[2:-1:2], edges[-1] = 0, starts, ends, size
    filling = np.zeros(len(edges) - 1, values.dtype)
    filling[1::2] = values
    return np.repeat(filling, np.diff(edges))


@dataclass(frozen=True)
class Words:
    """A batch's words. Word `i` is `batch.code_points[first[i]:after[i]]`, or `batch.data[starts[i]:ends[i]]`."""

    batch: Batch
    classes: NDArray[np.uint8]
    """Each character's kind and flags."""
    first: Indexes
    after: Indexes

    def __len__(self) -> int:
        return len(self.first)

    @cached_property
    def starts(self) -> Indexes:
        return self.batch.character_starts.take(self.first)

    @cached_property
    def ends(self) -> Indexes:
        return self.batch.character_starts.take(self.after)

    @cached_property
    def at_byte(self) -> NDArray[np.integer]:
        """For each byte, the number of its word, counted from 1, or 0 outside words."""
        return spread(np.arange(1, len(self) + 1, dtype=np.int32), self.starts, self.ends, len(self.batch.data))

    @cached_property
    def inside_graphemes(self) -> NDArray[np.bool_]:
        """For each byte, whether it is past the first of its grapheme cluster, which a reader sees as one character."""
        inside = np.ones(len(self.batch.data), np.bool_)
        inside[self.batch.character_starts.take(find_starts("CharacterBreaker", self.batch.code_points))] = False
        return inside

    @cached_property
    def scripts(self) -> NDArray[np.uint8]:
        """Each word's script, as an index into `SCRIPTS`."""
        if not len(self):
            return np.zeros(0, np.uint8)
        letters = LETTER_SCRIPTS[self.batch.code_points]
        spans = np.column_stack([self.first, self.after]).ravel()
        highest = np.maximum.reduceat(letters, spans)[::2]
        # Subtracting 1 wraps Common (0) round to 255, so that the minimum ignores it.
        lowest = np.minimum.reduceat(letters - np.uint8(1), spans)[::2] + np.uint8(1)
        bits = np.bitwise_or.reduceat(_SCRIPT_BITS.take(letters), spans)[::2]
        return np.where(lowest == highest, highest, _SYSTEM_OF_BITS.take(bits))


def find_words(batch: Batch, unit: WordUnit = "unicode") -> Words:
    classes = CLASSES[batch.code_points]
    if unit == "whitespace":
        return Words(batch, classes, *_runs(classes != SPACE))
    if unit == "gold":
        return Words(batch, classes, *_gold_words(batch, classes))
    return Words(batch, classes, *_unicode_words(classes & KIND, _icu_cuts(batch, classes)))


def _runs(inside: NDArray[np.bool_]) -> tuple[Indexes, Indexes]:
    edges = np.flatnonzero(np.diff(inside, prepend=False))  # a batch ends in a line feed, which closes the last run
    return edges[::2], edges[1::2]


def _unicode_words(kinds: NDArray[np.integer], cuts: NDArray[np.bool_] | None) -> tuple[Indexes, Indexes]:
    """Find the word in each chunk between spaces or cuts: from its first letter or digit to its last, with marks."""
    changes = np.ones(len(kinds), np.bool_)
    np.not_equal(kinds[1:], kinds[:-1], out=changes[1:])
    edges = np.flatnonzero(changes if cuts is None else changes | cuts)
    run_kinds = kinds.take(edges)
    opens_chunk = run_kinds == SPACE if cuts is None else (run_kinds == SPACE) | cuts.take(edges)
    letter_runs = np.flatnonzero(run_kinds == LETTER)
    chunks = np.cumsum(opens_chunk, dtype=np.int32).take(letter_runs)
    is_new = np.ones(len(chunks) + 1, np.bool_)
    np.not_equal(chunks[1:], chunks[:-1], out=is_new[1:-1])
    firsts = np.flatnonzero(is_new)
    following = letter_runs.take(firsts[1:] - 1) + 1
    following += (run_kinds.take(following) == MARK) & ~opens_chunk.take(following)
    return edges.take(letter_runs.take(firsts[:-1])), edges.take(following)


def _icu_cuts(batch: Batch, classes: NDArray[np.uint8]) -> NDArray[np.bool_] | None:
    """Return whether ICU starts a word at each character, or None if no script here is written without spaces.

    Only the runs between white space that hold such a script are given to ICU.
    """
    unspaced = classes & UNSPACED
    if not unspaced.any():
        return None
    first, after = _runs(classes != SPACE)
    chosen = np.maximum.reduceat(unspaced, first) > 0
    # Each chosen run goes to ICU with the space after it, turned into a line feed, to which no mark can attach.
    places = np.flatnonzero(spread(np.ones(chosen.sum(), np.uint8), first[chosen], after[chosen] + 1, len(classes)))
    code_points = np.where(classes.take(places) == SPACE, np.uint32(ord("\n")), batch.code_points.take(places))
    cuts = np.zeros(len(classes), np.bool_)
    cuts[places.take(find_starts("WordBreaker", code_points))] = True
    return cuts


def _gold_words(batch: Batch, classes: NDArray[np.uint8]) -> tuple[Indexes, Indexes]:
    """Return the spans of the treebank's tokens that hold a letter or digit."""
    if batch.gold_words is None:
        raise TokstatError(f"{batch.source} has no gold words: --words gold needs a CoNLL-U file.")
    spans = np.array([span for segment in batch.gold_words for span in segment], np.intp).reshape(-1, 2)
    spans += np.repeat(batch.character_bounds[:-1], [len(segment) for segment in batch.gold_words])[:, None]
    letters_before = np.concatenate([[0], np.cumsum(classes & KIND == LETTER)])
    spans = spans[letters_before[spans[:, 1]] > letters_before[spans[:, 0]]]
    return spans[:, 0], spans[:, 1]
