"""Counts one batch under every tokenizer: from the cache of chunks where that is exact, and otherwise whole."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import cache, cached_property, partial, reduce
from threading import Event
from typing import Any, Generic, TypeVar, cast

import numpy as np
import xxhash

from tokstat.corpus import Batch
from tokstat.measure.chunk_cache import ChunkCache, may_gain
from tokstat.measure.chunk_encoder import ChunkEncoder
from tokstat.measure.chunk_stores import CountStore, TokenStore
from tokstat.measure.counting import (
    TextCounts,
    count_tokens,
    sum_text,
    sum_tokens,
    text_by_segment,
    tokens_by_segment,
)
from tokstat.measure.encoding import DisagreementError, Encoding, ask, encode
from tokstat.measure.segments import SegmentCounts
from tokstat.measure.tally import Integers, Tally, add
from tokstat.measure.words import Words, WordUnit, find_words
from tokstat.tokenizer.base import Tokenizer

T = TypeVar("T")
_Counted = tuple[Integers, dict[str, Integers], dict[str, Any]]
"""The counts of each segment's text, those of each segment's tokens by tokenizer, and the batch's by tokenizer."""
CHECK_ONE_IN = 250
"""One segment in this many is also encoded whole, as a check on the chunks."""
_ALWAYS_CHECKED_BYTES = 1 << 13
"""Every batch has a segment checked, unless that segment is longer than this."""


@dataclass(frozen=True)
class Counts(Tally, Generic[T]):
    """One language's counts."""

    text: TextCounts
    by_tokenizer: dict[str, T]
    segments: tuple[SegmentCounts, ...] = ()
    """Each segment's own counts, if they are wanted. They are written and dropped before the counts are summed."""


@dataclass(frozen=True)
class Counting(Generic[T]):
    """What to count. `count` takes the words, one tokenizer's encoding and the batch's position in its language."""

    tokenizers: Sequence[Tokenizer]
    count: Callable[[Words, Encoding, int], T]
    words: WordUnit
    chunked: frozenset[str] = frozenset()
    """The tokenizers whose text is cut into chunks, if they allow it."""
    by_segment: bool = False

    def __call__(self, batches: Iterable[Batch], before: Mapping[str, int]) -> dict[str, Counts[T]]:
        """Count on this thread. `before` has the number of segments of each language before these batches."""
        return reduce(add, (self.batch(batch, position) for batch, position in placed(batches, before)), {})

    @property
    def _adds_up(self) -> bool:
        """Whether all that is counted is a sum over chunks. A treebank's word may hold a space."""
        return self.count is cast(Any, count_tokens) and self.words != "gold"

    @cached_property
    def _cache(self) -> ChunkCache[Any] | None:
        """Made on first use, so that each worker of a cluster has its own."""
        found = (ChunkEncoder.of(tokenizer) for tokenizer in self.tokenizers if tokenizer.name in self.chunked)
        encoders = [encoder for encoder in found if encoder]
        store = partial(CountStore, self.words) if self._adds_up else TokenStore
        words_have_signs = self._adds_up and self.words == "whitespace"
        return ChunkCache(encoders, store, cuts_signs=not words_have_signs) if encoders else None

    def batch(self, batch: Batch, position: int, stop: Event | None = None) -> dict[str, Counts[T]]:
        """Count a batch. Once `stop` is set, give up before the next tokenizer."""
        text, tokens, counts = (self._from_sums if self._adds_up else self._from_encodings)(batch, position, stop)
        segments = (SegmentCounts.of(batch, self.words, position, text, tokens),) if self.by_segment else ()
        return {batch.language: Counts(sum_text(batch, text, position), counts, segments)}

    def _from_sums(self, batch: Batch, position: int, stop: Event | None) -> _Counted:
        """Take each segment's counts from the cache, and encode the batch with any tokenizer that it lacks."""
        text, tokens = self._cached_counts(batch, position)
        left = [tokenizer for tokenizer in self.tokenizers if tokenizer.name not in tokens]
        # The words are found after the first encoding, so that a run does not start with every thread waiting for ICU.
        words = cache(partial(find_words, batch, self.words))
        for tokenizer in left:
            _stop_if_set(stop)
            encoding = encode(tokenizer, batch)
            tokens[tokenizer.name] = tokens_by_segment(words(), encoding)
        text = text_by_segment(words()) if text is None else text
        tokens = {tokenizer.name: tokens[tokenizer.name] for tokenizer in self.tokenizers}
        return text, tokens, {name: sum_tokens(batch, by_segment, position) for name, by_segment in tokens.items()}

    def _from_encodings(self, batch: Batch, position: int, stop: Event | None) -> _Counted:
        """Call `count` on each tokenizer's encoding, which the cache puts together if it can."""
        cached = {tokenizer.name: make for tokenizer, make in zip(*self._cached(batch), strict=True)}
        words, tokens, counts = find_words(batch, self.words), {}, {}
        for tokenizer in self.tokenizers:
            _stop_if_set(stop)
            make = cached.get(tokenizer.name)
            encoding = _checked(make(), _sample(batch, position)) if make else encode(tokenizer, batch)
            counts[tokenizer.name] = self.count(words, encoding, position)
            if self.by_segment:
                tokens[tokenizer.name] = tokens_by_segment(words, encoding)
        return text_by_segment(words), tokens, counts

    def cache_for(self, batch: Batch) -> ChunkCache[Any] | None:
        """Return the cache of chunks, if it is worth a try on this batch."""
        return self._cache if self.chunked and may_gain(self.tokenizers, batch) else None

    def _cached(self, batch: Batch) -> tuple[Sequence[Tokenizer], Any]:
        """Return the cache's tokenizers and its result for the batch. There are none if it must be encoded whole."""
        cache = self.cache_for(batch)
        return (cache.tokenizers, found) if cache and (found := cache.get(batch)) else ((), [])

    def _cached_counts(self, batch: Batch, position: int) -> tuple[Integers | None, dict[str, Integers]]:
        """Return each segment's counts: those of its text, and those under each tokenizer of the cache."""
        tokenizers, found = self._cached(batch)
        if not tokenizers:
            return None, {}
        text, *tokens = found
        if sample := _sample(batch, position):
            words = find_words(Batch(batch.language, [batch.texts[segment] for segment in sample]), self.words)
            for tokenizer, ours in zip(tokenizers, tokens, strict=True):
                theirs = tokens_by_segment(words, encode(tokenizer, words.batch))
                if not np.array_equal(ours[:, sample], theirs):
                    raise DisagreementError(tokenizer.name)
        return text, {tokenizer.name: ours for tokenizer, ours in zip(tokenizers, tokens, strict=True)}


def _stop_if_set(stop: Event | None) -> None:
    if stop and stop.is_set():
        raise CancelledError


def _sample(batch: Batch, position: int) -> list[int]:
    """Choose the segments to check. The same text always gives the same choice."""
    draw, size = xxhash.xxh3_64_intdigest(batch.encoded[0], position), len(batch.texts)
    sample = list(range(draw % CHECK_ONE_IN, size, CHECK_ONE_IN))
    return sample or ([draw % size] if len(batch.encoded[draw % size]) <= _ALWAYS_CHECKED_BYTES else [])


def _checked(encoding: Encoding, sample: list[int]) -> Encoding:
    tokenizer, ours = encoding.tokenizer, [encoding.ids[segment].tolist() for segment in sample]
    if ask(tokenizer, tokenizer.ids, encoding.batch, sample).tolist() != ours:
        raise DisagreementError(tokenizer.name)
    return encoding


def placed(batches: Iterable[Batch], before: Mapping[str, int]) -> Iterator[tuple[Batch, int]]:
    """Yield (batch, the number of segments of its language before it)."""
    positions = Counter(before)
    for batch in batches:
        yield batch, positions[batch.language]
        positions[batch.language] += len(batch.texts)
