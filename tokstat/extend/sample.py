"""The pass over the corpus: a bounded sample of it that does not depend on how the corpus was cut or ordered."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

from xxhash import xxh3_64_intdigest

from tokstat.corpus import Batch, Corpus
from tokstat.extend.target import characters_in, letters_by_script
from tokstat.progress import progress

PASSAGE_CHARACTERS = 4096
"""Longer segments are cut, so that a book on one line can be sampled and partly held out."""
HELD_OUT_SHARE, HELD_OUT_BYTES = 0.05, 300_000
_ALL = 1 << 64
_OVERHEAD = 100
"""About what Python spends on a passage beside its text. The budget counts it, as short lines would else break it."""


@dataclass(frozen=True)
class Sample:
    """The passages whose seeded hashes are lowest, as many as fit the budget. Samples of one seed and budget add."""

    budget: int
    seed: int
    passages: Counter[bytes] = field(default_factory=Counter)
    """How often each occurs."""
    ceiling: int = _ALL
    """The lowest hash that has been left out."""
    segments: int = 0
    size: int = 0
    """The bytes of all the text seen, sampled or not."""
    content_hash: int = 0
    """The sum of all passages' hashes."""
    letters: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By language and script, in all the text seen. Counted only for a corpus of several languages."""

    def hash(self, passage: bytes) -> int:
        return xxh3_64_intdigest(passage, self.seed)

    def __add__(self, other: "Sample") -> "Sample":
        ceiling, both = min(self.ceiling, other.ceiling), self.passages.copy()
        both.update(other.passages)
        passages = sorted(both, key=self.hash)
        sizes = list(accumulate(len(passage) + _OVERHEAD for passage in passages))
        room = min(bisect_right(sizes, self.budget), bisect_left(passages, ceiling, key=self.hash))
        if room < len(passages):
            ceiling = min(ceiling, self.hash(passages[room]))
        kept = Counter({passage: both[passage] for passage in passages[:room]})
        totals = self.segments + other.segments, self.size + other.size
        content_hash = (self.content_hash + other.content_hash) % _ALL
        return Sample(self.budget, self.seed, kept, ceiling, *totals, content_hash, self.letters + other.letters)


def _passages(text: str) -> Iterator[bytes]:
    start = 0
    while len(text) - start > PASSAGE_CHARACTERS:
        space = text.rfind(" ", start + 1, start + PASSAGE_CHARACTERS)
        end = space if space > 0 else start + PASSAGE_CHARACTERS
        yield text[start:end].encode()
        start = end + (space > 0)
    yield text[start:].encode()


def draw_sample(
    batches: Iterable[Batch], budget: int, seed: int, ceiling: int = _ALL, by_language: bool = False
) -> Sample:
    """Read everything once, holding at most a quarter more than the budget."""
    sample, waiting = Sample(budget, seed, ceiling=ceiling), Counter[bytes]()
    held = segments = size = content_hash = 0
    letters = Counter[tuple[str, str]]()
    for batch in batches:
        if by_language:
            for script, count in letters_by_script(characters_in(batch.code_points)).items():
                letters[batch.language, script] += count
        passages = batch.encoded
        if max(map(len, batch.texts), default=0) > PASSAGE_CHARACTERS:
            passages = [passage for text in batch.texts for passage in _passages(text)]
        hashes = list(map(sample.hash, passages))
        low = [passage for passage, hash in zip(passages, hashes, strict=True) if hash < sample.ceiling]
        waiting.update(low)
        held += sum(map(len, low)) + _OVERHEAD * len(low)
        segments, size = segments + len(batch.texts), size + sum(map(len, passages))
        content_hash += sum(hashes)
        if held > budget // 4:
            sample, waiting, held = sample + Sample(budget, seed, waiting), Counter(), 0
    return sample + Sample(budget, seed, waiting, _ALL, segments, size, content_hash, letters)


def sample_corpus(corpus: Corpus, budget: int, cluster: str | None = None) -> Sample:
    draw = partial(draw_sample, budget=budget, seed=corpus.reading.seed, by_language=len(corpus.languages) != 1)
    if cluster is not None:
        from tokstat.measure.cluster import map_corpus

        # Each part would send back a whole budget. With a guess at the ceiling, all together send about four; a
        # guess that proves too low shows, and the pass is made again.
        guess = min(_ALL, _ALL * 4 * budget // (corpus.size or 1))
        sample = map_corpus(corpus, partial(draw, ceiling=guess), cluster)
        return map_corpus(corpus, draw, cluster) if sample.ceiling == guess < _ALL else sample
    with progress("reading", corpus.size) as advance:

        def batches() -> Iterator[Batch]:
            for batch in corpus.batches():
                yield batch
                advance(sum(map(len, batch.encoded)) + len(batch.texts))

        return draw(batches())


def hold_out(sample: Sample, given: Iterable[str] | None = None) -> tuple[dict[bytes, int], list[str]]:
    """The passages to learn from and, unless some are `given`, others to measure on. No passage is on both sides."""
    training, held_out = dict(sample.passages), []
    if given is not None:
        for text in given:
            training.pop(text.encode(), None)
        return training, []
    room = min(HELD_OUT_BYTES, HELD_OUT_SHARE * sum(map(len, sample.passages)))
    for passage in sample.passages:
        if room <= 0 or len(training) == 1:
            break
        room -= len(passage)
        held_out.append(passage.decode())
        del training[passage]
    return training, held_out
