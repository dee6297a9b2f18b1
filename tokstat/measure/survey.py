"""The pass over a corpus that every measuring command makes: find the words, encode, count and sum."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar, get_args

from tokstat.corpus import Corpus
from tokstat.errors import TokstatError
from tokstat.measure.batch_counts import Counting, Counts
from tokstat.measure.encoding import DisagreementError, Encoding
from tokstat.measure.segments import SegmentCounts, segment_writer
from tokstat.measure.signature import sign
from tokstat.measure.threads import count_on_threads
from tokstat.measure.words import Words, WordUnit
from tokstat.progress import notice
from tokstat.tokenizer.base import Tokenizer

T = TypeVar("T")
Engine = Literal["auto", "reference"]
WORTHWHILE_BYTES = 1 << 20
"""On less text, setting up the cache of chunks costs more than it saves."""


def _written(write: Callable[[SegmentCounts], None], found: dict[str, Counts[T]]) -> dict[str, Counts[T]]:
    """Write the segments' own counts, and return the rest."""
    for counts in found.values():
        for segments in counts.segments:
            write(segments)
    return {language: replace(counts, segments=()) for language, counts in found.items()}


def _count_all(
    corpus: Corpus, counting: Counting[T], cluster: str | None, segments: Path | None
) -> dict[str, Counts[T]]:
    corpus = corpus.in_full_batches(keeps_order=segments is not None)
    with segment_writer(segments) as write:
        if cluster is None:
            return count_on_threads(corpus, counting, partial(_written, write))
        from tokstat.measure.cluster import map_placed

        return map_placed(corpus, counting, cluster, partial(_written, write))


@dataclass(frozen=True)
class Survey(Generic[T]):
    """The summed counts of a corpus, with what they were counted on."""

    corpus: Corpus
    tokenizers: Sequence[Tokenizer]
    words: WordUnit
    counts: dict[str, Counts[T]]
    """By language. The baseline is here even if it was not asked for."""

    @property
    def languages(self) -> list[str]:
        """The languages that were asked for, in order."""
        return [language for language in self.corpus.languages or sorted(self.counts) if language in self.counts]

    @property
    def title(self) -> str:
        return self.corpus.title

    @property
    def not_translations(self) -> dict[str, str]:
        return self.corpus.not_translations

    @property
    def baseline(self) -> str | None:
        """The language that premiums are taken against; None if no other language can have one."""
        if not self.corpus.parallel:
            return None
        others = set(self.languages) - {self.corpus.baseline}
        return None if others and others <= self.not_translations.keys() else self.corpus.baseline

    def signature(self, **more: Any) -> dict[str, Any]:
        """Return the signature of a result made from these counts, with `more` facts at its end."""
        digests = sorted((language, counts.text.digest) for language, counts in self.counts.items())
        groupings = sorted((language, counts.text.grouping) for language, counts in self.counts.items())
        resampling = self.corpus.resampling
        if any(grouping for _, grouping in groupings):
            resampling += f" {hashlib.sha256(repr(groupings).encode()).hexdigest()[:8]}"
        return sign(
            tokenizers=self.tokenizers,
            corpus=self.corpus.name,
            corpus_hash=hashlib.sha256(repr(digests).encode()).hexdigest(),
            words=self.words,
            resampling=resampling,
            reading=self.corpus.reading,
            **more,
        )


def survey(
    corpus: Corpus,
    tokenizers: Sequence[Tokenizer],
    count: Callable[[Words, Encoding, int], T],
    words: WordUnit = "unicode",
    engine: Engine = "auto",
    cluster: str | None = None,
    segments: Path | None = None,
) -> Survey[T]:
    """Sum `count` over the corpus for each language and tokenizer. Its results must support `+` and pickling.

    Each segment's own counts are written to the file `segments`, if it is given.
    """
    for option, value, kind in (("words", words, WordUnit), ("engine", engine, Engine)):
        if value not in get_args(kind):
            raise TokstatError(f"{option} is {value!r}. Use {' or '.join(get_args(kind))}.")
    in_chunks = engine == "auto" and (corpus.size is None or corpus.size >= WORTHWHILE_BYTES)
    chunked = frozenset(tokenizer.name for tokenizer in tokenizers if in_chunks)
    counting = Counting(tokenizers, count, words, chunked, by_segment=segments is not None)
    while True:
        try:
            return Survey(corpus, tokenizers, words, _count_all(corpus, counting, cluster, segments))
        except DisagreementError as disagreement:
            name = disagreement.args[0]
            if name not in counting.chunked:
                raise TokstatError(f"{name} gives different ids for the same text, so it cannot be measured.") from None
            notice(f"{name} encodes this text differently word by word, so it is counted again in whole segments.")
            counting = replace(counting, chunked=counting.chunked - {name})
