"""Count the training text in chunks: pieces of text that encode the same out of context.

A chunk is a word with its space or, for phrases, a whole passage. Each is counted in each document, so that a word
that fills one book can count for less than a word that every book uses.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np
from numpy.typing import NDArray

from tokstat.extend.numbering import Numbering
from tokstat.extend.sample import Passage
from tokstat.progress import progress
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.joined import SEPARATOR, ranges
from tokstat.tokenizer.vocabulary import Ids

_GROUP_BYTES = 1 << 17
_SLICE = 1 << 17
_COMMA, _FULL_STOP = re.compile(rb", "), re.compile(rb"\. ")  # faster than `bytes.replace`
_PUNCTUATION = b'!"(),.:;?'


@dataclass(frozen=True)
class Occurrences:
    """A sparse table: item `items[i]` occurs `counts[i]` times in `documents[i]`. It is sorted by document."""

    documents: NDArray[np.int32]
    items: NDArray[np.int32]
    counts: NDArray[np.int32]

    def slices(self) -> Iterator["Occurrences"]:
        """Yield the table some rows at a time, so that arithmetic on it takes little memory."""
        for start in range(0, len(self.items), _SLICE):
            yield Occurrences(*(column[start : start + _SLICE] for column in (self.documents, self.items, self.counts)))

    def of_parts(self, parts: Ids) -> Iterator["Occurrences"]:
        """Yield the table of the items' parts, some whole documents at a time. Item `i` consists of `parts[i]`."""
        sizes, kinds = parts.counts.astype(np.int64), int(parts.flat.max(initial=0)) + 1
        ends = sizes[self.items]
        np.cumsum(ends, out=ends)
        cuts = np.searchsorted(ends, np.arange(0, ends[-1] if len(ends) else 0, _SLICE), side="right")
        edges = np.unique([*np.searchsorted(self.documents, self.documents[cuts]), len(ends)])
        for start, end in pairwise(edges.tolist()):
            items = self.items[start:end]
            size = sizes[items]
            places = ranges(parts.bounds[items], size)
            keys = np.repeat(self.documents[start:end].astype(np.int64) * kinds, size) + parts.flat[places]
            distinct, which = np.unique(keys, return_inverse=True)
            counts = np.bincount(which, np.repeat(self.counts[start:end], size))
            yield Occurrences(*(column.astype(np.int32) for column in (*np.divmod(distinct, kinds), counts)))


@dataclass(frozen=True)
class Chunks:
    texts: list[bytes]
    """The distinct chunks."""
    occurrences: Occurrences
    languages: list[str]
    language_of: NDArray[np.intp]
    """For each document, the index of its language."""
    dropped: NDArray[np.int64]
    """For each language, the commas and full stops that were left out of the chunks."""

    def totals(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """How often each chunk occurs. `weights` has a factor for each language."""
        totals, by_document = np.zeros(len(self.texts)), weights[self.language_of]
        for found in self.occurrences.slices():
            np.add.at(totals, found.items, found.counts * by_document[found.documents])
        return totals

    def groups(self, description: str) -> Iterator[tuple[slice, list[str]]]:
        """Yield the chunks in groups of a size that encodes quickly, each with its place among them."""
        step = _GROUP_BYTES * len(self.texts) // max(sum(map(len, self.texts)), 1) + 1
        with progress(description, len(self.texts), "") as advance:
            for start in range(0, len(self.texts), step):
                group = self.texts[start : start + step]
                yield slice(start, start + step), list(map(bytes.decode, group))
                advance(len(group))


def _cut(passages: Sequence[Passage], base: Tokenizer, phrases: bool) -> tuple[list[bytes], int]:
    """Return the chunks, and how many commas and full stops were dropped."""
    if phrases:
        return [passage.text for passage in passages], 0
    text = SEPARATOR.join([passage.text for passage in passages])
    space = SEPARATOR if base.adds_space or not base.keeps_spaces else SEPARATOR + b" "
    # Dropping commas and full stops changes no word, and leaves a third fewer distinct chunks to encode.
    bare = _FULL_STOP.sub(b" ", _COMMA.sub(b" ", text))
    return bare.replace(b" ", space).split(SEPARATOR), len(text) - len(bare)


def within_budget(passages: Sequence[Passage], base: Tokenizer, phrases: bool, budget: int) -> Sequence[Passage]:
    """Take passages in order until their distinct chunks reach `budget` bytes. That bounds the learner's memory."""
    if sum(len(passage.text) for passage in passages) <= budget:
        return passages
    seen, distinct, taken = dict[bytes, None](), 0, 0
    while distinct < budget and (group := passages[taken : taken + 64]):
        before, taken = len(seen), taken + len(group)
        seen |= dict.fromkeys(_cut(group, base, phrases)[0])
        distinct += sum(map(len, islice(reversed(seen), len(seen) - before)))
    return passages[:taken]


def _by_document(passages: Sequence[Passage]) -> list[list[Passage]]:
    documents = defaultdict(list)
    for passage in passages:
        documents[passage.document].append(passage)
    return list(documents.values())


def count_chunks(passages: Sequence[Passage], base: Tokenizer, phrases: bool) -> Chunks:
    documents, languages = _by_document(passages), sorted({passage.language for passage in passages})
    numbers = {language: number for number, language in enumerate(languages)}
    language_of = np.array([numbers[document[0].language] for document in documents], np.intp)
    numbering = Numbering[bytes](None if phrases else SEPARATOR)  # the sample holds the passages, so none is copied
    counts, dropped = [], np.zeros(len(languages), np.int64)
    with progress("counting words", len(passages), "") as advance:
        for document, language in zip(documents, language_of.tolist(), strict=True):
            texts, marks = _cut(document, base, phrases)
            found = Counter(texts)
            numbering.add(found)
            counts.append(np.fromiter(found.values(), np.int32, len(found)))
            dropped[language] += marks
            advance(len(document))
    numbered = np.repeat(np.arange(len(documents), dtype=np.int32), list(map(len, counts)))
    distinct, items = numbering.finish()
    return Chunks(distinct, Occurrences(numbered, items, np.concatenate(counts)), languages, language_of, dropped)


def thin_out(passages: Sequence[Passage]) -> list[Passage]:
    """Damp words for phrases, where a passage is counted whole: cut out some uses of a word that crowds a document.

    A word that a document uses over twice as often as its language does keeps the geometric mean of the two counts.
    For a word that is rare elsewhere, that is the square root of its count.
    """

    def words_of(document: list[Passage]) -> list[bytes]:
        return b" ".join([passage.text for passage in document]).translate(None, _PUNCTUATION).split(b" ")

    documents, totals = _by_document(passages), defaultdict[str, Counter[bytes]](Counter)
    for document in documents:
        totals[document[0].language].update(words_of(document))
    sizes = {language: counts.total() for language, counts in totals.items()}
    thinned = []
    for document in documents:
        words, total = words_of(document), totals[document[0].language]
        share, left = len(words) / sizes[document[0].language], {}
        for word, uses in Counter(words).items():
            if uses > 2 and uses > 2 * total[word] * share and word:
                left[word] = math.ceil(math.sqrt(uses * max(1, total[word] * share)))
        start = 0
        for passage in document:
            parts = passage.text.split(b" ")
            for at, word in enumerate(words[start : start + len(parts)]):
                if word in left:
                    left[word] -= 1
                    parts[at] = parts[at] if left[word] >= 0 else b"\n"
            start += len(parts)
            thinned.append(passage._replace(text=b" ".join(parts)))
    return thinned
