"""The text that `extend` learns from: a bounded sample of the corpus, and the part of it that is held out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from tokstat.corpus import Batch, Corpus
from tokstat.corpus.sampling import KEY_RANGE, Reservoir, cut_into_passages, hash_keys, read_with_progress
from tokstat.extend.target import characters_in, letters_by_script

HELD_OUT_SHARE = 0.05
HELD_OUT_BYTES = 300_000
_OVERHEAD = 100
"""About how many bytes Python adds to each passage. Unless the budget counted them, short lines would overrun it."""


@dataclass(frozen=True)
class Sample:
    """The passages with the lowest hashes that fit the budget. Samples with the same budget and seed can be added."""

    budget: int
    seed: int
    passages: Counter[bytes] = field(default_factory=Counter)
    """How often each passage occurs, lowest hash first."""
    ceiling: int = KEY_RANGE
    """The lowest hash that was left out."""
    size: int = 0
    """The bytes of all the text that was read, sampled or not."""
    content_hash: int = 0
    """The sum of the hashes of all the passages that were read."""
    letters: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The letters that were read, by language and script. Counted only if the corpus has several languages."""

    def __add__(self, other: "Sample") -> "Sample":
        reservoir = Reservoir(self.budget, _memory, min(self.ceiling, other.ceiling))
        both = [*self.passages, *other.passages]
        reservoir.add(hash_keys(both, self.seed), both.__getitem__)
        passages = Counter({passage: self.passages[passage] + other.passages[passage] for passage in reservoir.items()})
        size, content_hash = self.size + other.size, (self.content_hash + other.content_hash) % KEY_RANGE
        letters = self.letters + other.letters
        return Sample(self.budget, self.seed, passages, reservoir.ceiling, size, content_hash, letters)


def _memory(passage: bytes) -> int:
    return len(passage) + _OVERHEAD


def draw_sample(
    batches: Iterable[Batch], budget: int, seed: int, ceiling: int = KEY_RANGE, by_language: bool = False
) -> Sample:
    """Sample the batches in one pass. `by_language` also counts each language's letters."""
    reservoir = Reservoir(budget, _memory, ceiling)
    size = content_hash = 0
    letters = Counter[tuple[str, str]]()
    for batch in batches:
        if by_language:
            for script, count in letters_by_script(characters_in(batch.code_points)).items():
                letters[batch.language, script] += count
        passages = cut_into_passages(batch).encoded
        keys = hash_keys(passages, seed)
        reservoir.add(keys, passages.__getitem__)
        size += sum(map(len, passages))
        content_hash = (content_hash + int(keys.sum())) % KEY_RANGE
    return Sample(budget, seed, reservoir.counts(), reservoir.ceiling, size, content_hash, letters)


def sample_corpus(corpus: Corpus, budget: int, cluster: str | None = None) -> Sample:
    """Sample the corpus, here or on the Dask cluster at the address `cluster`. The result is the same."""
    draw = partial(draw_sample, budget=budget, seed=corpus.reading.seed, by_language=len(corpus.languages) != 1)
    if cluster is None:
        return draw(read_with_progress(corpus.batches(), "reading", corpus.size))
    from tokstat.measure.cluster import map_corpus

    # With no ceiling, each part would send back a whole budget of text. With this guess, all the parts together send
    # about four. If the guess is too low to fill the budget, the corpus is read again without it.
    guess = min(KEY_RANGE, KEY_RANGE * 4 * budget // (corpus.size or 1))
    sample = map_corpus(corpus, partial(draw, ceiling=guess), cluster)
    return map_corpus(corpus, draw, cluster) if sample.ceiling == guess < KEY_RANGE else sample


def hold_out(sample: Sample, given: Iterable[str] | None = None) -> tuple[dict[bytes, int], list[str]]:
    """Return the passages to learn from, with their counts, and the passages to measure on. None is on both sides.

    If held-out text is `given`, it is removed from the first and the second is empty.
    """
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
