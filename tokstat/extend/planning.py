"""Make the plan that the user asked for: learn it from a sample, or cut it from an earlier plan."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import Any, NamedTuple

from tokstat.corpus.shares import Sampling, allot
from tokstat.errors import TokstatError
from tokstat.extend import llama_cpp
from tokstat.extend.chunks import Chunks, count_chunks, thin_out, within_budget
from tokstat.extend.learn import Learned, Request, learn
from tokstat.extend.plan import Counted, Plan
from tokstat.extend.replacing import find_leaves, reuse_ids
from tokstat.extend.sample import Passage, Sample, hold_out
from tokstat.extend.target import Target, choose_scripts, count_characters, letters_by_script, listing, report_unserved
from tokstat.extend.whole_words import choose_pattern, widen
from tokstat.extend.word_lists import WordLists, excluded_words, required_pieces
from tokstat.tokenizer.base import NewToken, Tokenizer

DISTINCT_SHARE = 0.35
"""The share of the budget that distinct words may take; with phrases or without spaces, distinct sentences."""


@dataclass(frozen=True)
class HeldOutText:
    """Each language's text to measure on, and the name of the corpus that it came from."""

    corpus: str
    by_language: Mapping[str, list[str]]

    @property
    def texts(self) -> list[str]:
        return list(chain(*self.by_language.values()))


@dataclass(frozen=True, kw_only=True)
class Wishes:
    """The options that say which tokens to learn."""

    tokens: int
    first_id: int
    whole_words: bool = False
    keep: frozenset[str] | None = None
    """With `--replace`, the scripts to keep."""
    sampling: Sampling = field(default_factory=lambda: Sampling("proportional"))
    steering: Mapping[str, list[str]] = field(default_factory=dict)
    words: WordLists = field(default_factory=WordLists)


@dataclass(frozen=True)
class Planned:
    """A plan that is not written yet, with the facts that the summary reports about it."""

    plan: Plan
    shortfall: str | None = None
    held_out: HeldOutText | None = None
    learning: dict[str, Any] | None = None
    out_of_pairs: bool = False
    """Whether the shortfall is that the text had no more pairs to merge."""
    probe_cost: float | None = None


def cut_plan(plan: Plan, tokens: int | None, first_id: int | None) -> Planned:
    wanted, had = tokens or len(plan.tokens), len(plan.tokens)
    if wanted < had and plan.base.algorithm != "bpe":
        raise TokstatError(
            "only a BPE plan can be cut: Unigram and WordPiece tokens are chosen as a set. Learn again with --corpus."
        )
    if first_id and plan.replacing:
        raise TokstatError("this plan reuses old ids, so --first-id has no meaning.")
    cut = plan.cut(wanted)
    if len(cut.tokens) > wanted:
        raise TokstatError(f"the plan's required words take {len(cut.tokens):,} tokens. Ask for at least that many.")
    if not cut.tokens:
        raise TokstatError(f"--tokens {wanted} is too few to finish one character. Ask for more.")
    why = f"The plan has only {had:,} tokens" if wanted > had else "The last tokens would leave a character unfinished"
    shortfall = f"{why}, so this has {len(cut.tokens):,} and not {wanted:,}." if len(cut.tokens) < wanted else None
    # Required words may come from late in the plan, and move up to the ids that are now free.
    return Planned(cut.renumbered(count(first_id) if first_id else (token.id for token in plan.tokens)), shortfall)


def learn_plan(
    empty: Plan, base: Tokenizer, sample: Sample, corpus: str, held_out: HeldOutText | None, wishes: Wishes
) -> Planned:
    training, apart = hold_out(sample, held_out.texts if held_out else None)
    if not training:
        raise TokstatError(f"{corpus} leaves no text to learn from. Check --budget, and that --held-out is other text.")
    characters = count_characters([passage.text for passage in training])
    letters, by_language = letters_by_script(characters), defaultdict[str, Counter[str]](Counter)
    for (language, script), number in sorted(sample.letters.items()):
        by_language[language][script] = number
    scripts = choose_scripts(empty.language.split(",") if empty.language else (), letters, by_language, corpus)
    texts = chain([" ".join(wishes.words.required)], (passage.text.decode() for passage in training))
    pattern = choose_pattern(base, scripts, wishes.whole_words, empty.phrases, texts)
    wide = widen(base, pattern, scripts) if pattern else base
    target = Target(scripts, empty.phrases)
    required = required_pieces(wide, target, wishes.words.required, not pattern)
    keep_probe = llama_cpp.uses_probe(base) and not pattern
    leaves = _leaves(base, scripts, wishes, keep_probe)

    counted = within_budget(training, wide, empty.phrases, round(sample.budget * DISTINCT_SHARE))
    chunks = count_chunks(counted, wide, empty.phrases)
    sizes = _sizes(sample, training, len(counted))
    share, languages = _shares(sizes, chunks, wishes.sampling, sample.budget)
    empty = replace(empty, scripts=tuple(sorted(scripts)), counted_share=share, counted=languages)
    request = Request(
        empty,
        wide,
        len(leaves) if leaves else wishes.tokens,
        wishes.first_id,
        chunks,
        characters,
        thinned=count_chunks(thin_out(counted), wide, True) if empty.phrases else None,
        steering=[_steering(wishes.steering[one], wide, empty.phrases) for one in chunks.languages if wishes.steering],
        required=required,
        excluded=excluded_words(wide, target, wishes.words.excluded),
        keep_probe=keep_probe,
    )
    learned = learn(request)
    plan = learned.plan
    if not plan.tokens and not learned.exhausted:
        raise TokstatError(f"--tokens {wishes.tokens} is too few to finish one character. Ask for more.")
    if not plan.tokens:
        raise TokstatError(
            f"{corpus} yields no token: no pair of {listing(scripts)} tokens of {base.name} that could merge occurs "
            "twice in it, and repeated lines count once. Give more text."
        )
    report_unserved(scripts, (token.text for token in plan.tokens if not token.partial), letters, by_language)
    if pattern:
        plan = replace(plan, pattern=pattern, tokens=_spelled_by_base(plan.tokens, base))
    if leaves and wishes.keep is not None:
        plan = replace(reuse_ids(plan, leaves), keep=tuple(sorted(wishes.keep | scripts)))
    learning = {
        "corpus_hash": f"{sample.content_hash:016x}",
        "corpus_bytes": sample.sizes.total(),
        "counted_bytes": sizes.distinct.total(),
        "repeated_bytes": sizes.covered.total() - sizes.distinct.total(),
        "documents": len(chunks.language_of),
        "budget_bytes": sample.budget,
        "symbols": learned.symbols,
        "sampling": str(wishes.sampling),
    }
    return Planned(
        plan,
        _shortfall(learned, wishes.tokens, len(leaves) if leaves else None, base),
        HeldOutText(corpus, apart) if apart else None,
        learning,
        learned.exhausted and len(plan.tokens) < request.tokens,
        learned.probe_cost,
    )


def _leaves(base: Tokenizer, scripts: frozenset[str], wishes: Wishes, keep_probe: bool) -> dict[int, bytes] | None:
    if wishes.keep is None:
        return None
    spared = set(llama_cpp.probe_ids(base)) if keep_probe else set()
    if leaves := find_leaves(base, wishes.keep | scripts, wishes.tokens, spared):
        return leaves
    raise TokstatError(
        f"{base.name} has no tokens outside {listing(wishes.keep | scripts)} to replace. Keep fewer scripts, or leave "
        "--replace out."
    )


class _Sizes(NamedTuple):
    """Each language's bytes."""

    available: Counter[str]
    """In the corpus, without the held-out text."""
    covered: Counter[str]
    """In the counted passages, with their repeats."""
    distinct: Counter[str]
    """In the counted passages, without their repeats."""


def _sizes(sample: Sample, training: Sequence[Passage], counted: int) -> _Sizes:
    """`training` is in the sample's order, and its first `counted` passages were counted."""
    held_out, covered, distinct = (defaultdict[str, int](int) for _ in range(3))
    at = 0
    for passage, times in sample.passages.items():
        text, (language, _), _ = passage
        if at == len(training) or passage != training[at]:
            held_out[language] += len(text) * times
            continue
        if at < counted:
            covered[language] += len(text) * times
            distinct[language] += len(text)
        at += 1
    return _Sizes(sample.sizes - Counter(held_out), Counter(covered), Counter(distinct))


def _shares(sizes: _Sizes, chunks: Chunks, sampling: Sampling, budget: int) -> tuple[float, tuple[Counted, ...]]:
    """Return the share of the training text that was counted, and each language's share and weight."""
    available, covered, distinct = sizes
    shares = {language: covered[language] / available[language] for language in chunks.languages}
    weights = dict.fromkeys(shares, 1.0)
    if sampling.method in ("alpha", "unimax"):
        allotted = allot({language: distinct[language] / shares[language] for language in shares}, sampling, budget)
        rates = {language: allotted[language] / distinct[language] for language in shares}
        weights = {language: round(rate / min(rates.values()), 6) for language, rate in rates.items()}
    documents = Counter(chunks.language_of.tolist())
    languages = (Counted(one, shares[one], weights[one], documents[at], 0) for at, one in enumerate(chunks.languages))
    return covered.total() / available.total(), tuple(languages)


def _steering(texts: list[str], base: Tokenizer, phrases: bool) -> Chunks:
    return count_chunks([Passage(text.encode(), ("", ""), 0) for text in texts], base, phrases)


def _spelled_by_base(tokens: Sequence[NewToken], base: Tokenizer) -> tuple[NewToken, ...]:
    """Give each token the pieces that the base, with its own pattern, has for its text. The model knows those."""
    found = base.word_ids([token.piece.decode(errors="ignore") for token in tokens]).tolist()
    plain = base.plain_pieces()
    return tuple(
        replace(token, pieces=tuple(ids)) if b"".join(plain.get(id, b"") for id in ids) == token.piece else token
        for token, ids in zip(tokens, found, strict=True)
    )


def _shortfall(learned: Learned, asked: int, leaves: int | None, base: Tokenizer) -> str | None:
    made = len(learned.plan.tokens)
    if made == asked:
        return None
    if made == leaves:
        return f"{base.name} has only {made:,} tokens to replace, not {asked:,}. Keep fewer scripts for more."
    if not learned.exhausted:
        return f"Only {made:,} of the {asked:,} tokens learned proved usable. The corpus has more: raise --tokens."
    more = "a larger --budget" if learned.plan.counted_share < 1 else "more text"
    return f"The corpus supports only {made:,} tokens, not {asked:,}: more would need {more}."
