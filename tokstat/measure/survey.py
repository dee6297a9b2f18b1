"""The pass over a corpus that every measuring command makes: find the words, encode, count and sum."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, Generic, Literal, TypeVar, get_args

from tokstat.corpus import Corpus
from tokstat.errors import TokstatError
from tokstat.measure.batch_counts import Counting, Counts, placed
from tokstat.measure.encoding import DisagreementError, Encoding
from tokstat.measure.icu import IcuProcesses
from tokstat.measure.segments import SegmentCounts, segment_writer
from tokstat.measure.signature import sign
from tokstat.measure.tally import add
from tokstat.measure.words import Words, WordUnit
from tokstat.progress import notice, progress
from tokstat.tokenizer.base import Tokenizer

T = TypeVar("T")
Engine = Literal["auto", "reference"]
MAX_THREADS = 16
"""More threads would only wait for the interpreter lock, and each holds a batch's arrays in memory."""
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
            return _count_on_threads(corpus, counting, partial(_written, write))
        from tokstat.measure.cluster import map_placed

        return map_placed(corpus, counting, cluster, partial(_written, write))


def _count_on_threads(
    corpus: Corpus, counting: Counting[T], receive: Callable[[dict[str, Counts[T]]], dict[str, Counts[T]]]
) -> dict[str, Counts[T]]:
    """Count on every core. The encoders and numpy release the interpreter lock, and threads share one vocabulary."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores + 1, MAX_THREADS)  # one more, for when a thread waits for another's chunks
    total: dict[str, Counts[T]] = {}
    waiting: deque[Future[dict[str, Counts[T]]]] = deque()
    icu, stop = IcuProcesses((threads + 1) // 2), Event()
    pool = ThreadPoolExecutor(threads, initializer=icu.serve_this_thread)
    try:
        with progress("counting", corpus.size) as advance:

            def collect() -> None:
                for language, counts in receive(waiting.popleft().result()).items():
                    total[language] = add(total.get(language), counts)
                    advance(counts.text.bytes + counts.text.segments)

            for batch, position in placed(corpus.batches(), {}):
                waiting.append(pool.submit(counting.batch, batch, position, stop))
                if len(waiting) > threads + 1:
                    collect()
            while waiting:
                collect()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        icu.close()
    return total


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
