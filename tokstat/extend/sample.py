"""The text that `extend` learns from: a bounded sample of the corpus, and the part of it that is held out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from xxhash import xxh32_intdigest

from tokstat.corpus import Batch, Corpus
from tokstat.corpus.sampling import (
    KEY_RANGE,
    PASSAGE_CHARACTERS,
    Keys,
    Reservoir,
    cut_into_passages,
    hash_keys,
    read_with_progress,
)
from tokstat.corpus.shares import Sampling, allot, check_languages, count_bytes, language_sizes
from tokstat.extend.target import characters_in, letters_by_script

HELD_OUT_SHARE = 0.05
HELD_OUT_BYTES = 300_000
"""The most that is held out, shared evenly among the languages."""
LEAST_HELD_OUT_BYTES = 20_000
"""A language's part of that is never less than this."""
RUN_CHARACTERS = 100_000
"""Where a corpus marks no documents, each file is cut into runs of this length, which stand in for them."""
_OVERHEAD = 100
"""About how many bytes Python adds to each passage. Unless the budget counted them, short lines would overrun it."""
_SCALE_BITS = 20

Origin = tuple[str, str]
"""A language and a file."""


class Passage(NamedTuple):
    """A line of the corpus, or a part of a long line."""

    text: bytes
    origin: Origin
    position: int
    """How many characters of its origin precede its record. So a record is never split between two runs."""

    @property
    def language(self) -> str:
        return self.origin[0]

    @property
    def document(self) -> tuple[Origin, int]:
        return self.origin, self.position // RUN_CHARACTERS


@dataclass(frozen=True)
class Sample:
    """The passages with the lowest keys that fit the budget. The samples of consecutive parts can be added."""

    budget: int
    seed: int
    scales: Mapping[str, float] | None = None
    """With several languages, what each one's keys are multiplied by. The default is 1; less keeps more of it."""
    passages: Counter[Passage] = field(default_factory=Counter)
    """How often each passage occurs, lowest key first. A repeated passage has the place of its last occurrence."""
    ceiling: int = KEY_RANGE
    """The lowest key that was left out."""
    sizes: Counter[str] = field(default_factory=Counter)
    """The bytes of each language that were read, sampled or not."""
    lengths: Counter[Origin] = field(default_factory=Counter)
    """The characters of each origin that were read."""
    content_hash: int = 0
    """The sum of the keys of all the passages that were read."""
    letters: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The letters that were read, by language and script. Counted only if the corpus has several languages."""

    def keys(self, texts: Iterable[bytes], language: str) -> Keys:
        if self.scales is None:
            return hash_keys(texts, self.seed)
        keys = hash_keys(texts, self.seed ^ xxh32_intdigest(language.encode()))
        scale = max(1, round(self.scales.get(language, 1) * 2**_SCALE_BITS))
        high, low = np.divmod(keys, 2**_SCALE_BITS)
        return np.asarray(high * scale + (low * scale >> _SCALE_BITS), np.uint64)

    def __add__(self, later: "Sample") -> "Sample":
        reservoir = Reservoir(self.budget, _memory, min(self.ceiling, later.ceiling))
        moved = (Passage(text, origin, position + self.lengths[origin]) for text, origin, position in later.passages)
        by_language: dict[str, list[Passage]] = {}
        repeats = Counter[tuple[str, bytes]]()
        counts = chain(self.passages.values(), later.passages.values())
        for passage, count in zip(chain(self.passages, moved), counts, strict=True):
            by_language.setdefault(passage.language, []).append(passage)
            repeats[passage.language, passage.text] += count
        for language, passages in by_language.items():
            reservoir.add(self.keys((passage.text for passage in passages), language), passages.__getitem__)
        return replace(
            self,
            passages=Counter({passage: repeats[passage.language, passage.text] for passage in reservoir.items()}),
            ceiling=reservoir.ceiling,
            sizes=self.sizes + later.sizes,
            lengths=self.lengths + later.lengths,
            content_hash=(self.content_hash + later.content_hash) % KEY_RANGE,
            letters=self.letters + later.letters,
        )


def _memory(passage: Passage) -> int:
    return len(passage.text) + _OVERHEAD


def _cut(texts: Sequence[str], by_line: bool) -> list[str]:
    lines = [line for text in texts for line in map(str.strip, text.split("\n")) if line] if by_line else list(texts)
    return cut_into_passages(Batch("", lines)).texts


def _passages(batch: Batch, by_line: bool, before: int) -> tuple[list[bytes], list[int]]:
    """Return the batch's passages and their positions, given how many characters of its origin came before it."""
    lengths = np.fromiter(map(len, batch.texts), np.int64, len(batch.texts))
    if batch.documents is not None:
        positions = np.array(batch.documents, np.int64) * RUN_CHARACTERS
    else:
        records = batch.record_numbers(0)
        positions = (before + np.cumsum(lengths) - lengths)[np.searchsorted(records, records)]
    if lengths.max(initial=0) <= PASSAGE_CHARACTERS and not (by_line and any("\n" in text for text in batch.texts)):
        return batch.encoded, positions.tolist()
    parts = [_cut([text], by_line and "\n" in text) for text in batch.texts]
    return [part.encode() for part in chain(*parts)], np.repeat(positions, list(map(len, parts))).tolist()


def draw_sample(batches: Iterable[Batch], empty: Sample, by_line: bool = True) -> Sample:
    """Sample the batches in one pass, with the settings of `empty`.

    `by_line` cuts a segment at its line breaks, so that a byline inside each of many articles is seen to repeat.
    """
    reservoir = Reservoir(empty.budget, _memory, empty.ceiling)
    sizes, lengths, letters, content_hash = Counter[str](), Counter[Origin](), Counter[tuple[str, str]](), 0
    for batch in batches:
        if empty.scales is not None:
            for script, count in letters_by_script(characters_in(batch.code_points)).items():
                letters[batch.language, script] += count
        # Marked documents are numbered across files, and their numbers do not depend on where a part begins.
        origin = (batch.language, batch.source if batch.documents is None else "")
        texts, positions = _passages(batch, by_line, lengths[origin])
        keys = empty.keys(texts, batch.language)
        reservoir.add(keys, partial(_passage_at, texts, origin, positions))
        sizes[batch.language] += sum(map(len, texts))
        lengths[origin] += sum(map(len, batch.texts)) if batch.documents is None else 0
        content_hash = (content_hash + int(keys.sum())) % KEY_RANGE
    found = {"sizes": +sizes, "lengths": +lengths, "content_hash": content_hash, "letters": letters}
    return replace(empty, passages=reservoir.counts(), ceiling=reservoir.ceiling, **found)  # type: ignore[arg-type]


def _passage_at(texts: list[bytes], origin: Origin, positions: list[int], index: int) -> Passage:
    return Passage(texts[index], origin, positions[index])


def sample_corpus(corpus: Corpus, budget: int, sampling: Sampling, cluster: str | None = None) -> Sample:
    """Sample the corpus, here or on the Dask cluster at the address `cluster`. The result is the same."""
    empty = Sample(budget, corpus.reading.seed, None if len(corpus.languages) == 1 else {})
    if corpus.languages:
        check_languages(sampling, corpus.languages)
    if cluster is None:
        if sampling.method != "proportional":
            empty = replace(empty, scales=_scales(language_sizes(corpus), sampling, budget))
        return draw_sample(read_with_progress(corpus.batches(), "reading", corpus.size), empty)
    from tokstat.measure.cluster import map_corpus

    if sampling.method != "proportional":
        empty = replace(empty, scales=_scales(map_corpus(corpus, count_bytes, cluster), sampling, budget))
    # With no ceiling, each part would send back a whole budget of text. With this guess, all the parts together send
    # about four. If the guess is too low to fill the budget, the corpus is read again without it.
    guess = min(KEY_RANGE, KEY_RANGE * 4 * budget // (corpus.size or 1))
    sample = map_corpus(corpus, partial(draw_sample, empty=replace(empty, ceiling=guess)), cluster)
    if sample.ceiling == guess < KEY_RANGE:
        return map_corpus(corpus, partial(draw_sample, empty=empty), cluster)
    return sample


def _scales(sizes: Mapping[str, int], sampling: Sampling, budget: int) -> dict[str, float]:
    """Scale each language's keys so that the sample holds the languages in the shares that `sampling` gives them."""
    check_languages(sampling, sizes)
    ordered = dict(sorted(sizes.items()))
    rates = {language: size / sizes[language] for language, size in allot(ordered, sampling, budget).items()}
    return {language: min(rates.values()) / rate for language, rate in rates.items()}


def hold_out(sample: Sample, given: Iterable[str] | None = None) -> tuple[list[Passage], dict[str, list[str]]]:
    """Return the passages to learn from, and each language's text to measure on. No text is on both sides.

    If held-out text is `given`, it is removed from the first and the second is empty.
    """
    held_out: dict[str, list[str]] = {}
    if given is None:
        sizes, left = defaultdict[str, int](int), defaultdict[str, int](int)
        for text, (language, _), _ in sample.passages:
            sizes[language] += len(text)
            left[language] += 1
        most = max(HELD_OUT_BYTES / max(1, len(sizes)), LEAST_HELD_OUT_BYTES)
        room = {language: min(most, HELD_OUT_SHARE * size) for language, size in sizes.items()}
        for passage in sample.passages:
            if room[language := passage.language] > 0 and left[language] > 1:
                room[language] -= len(passage.text)
                left[language] -= 1
                held_out.setdefault(language, []).append(passage.text.decode())
    texts = list(chain(*held_out.values()) if given is None else given)
    apart = {text.encode() for text in (*texts, *_cut(texts, by_line=True))}
    return [passage for passage in sample.passages if passage.text not in apart], dict(sorted(held_out.items()))
