"""Make the plan that the user asked for: learn it from a sample, or cut it from an earlier plan."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from tokstat.errors import TokstatError
from tokstat.extend.learn import learn
from tokstat.extend.plan import Plan
from tokstat.extend.replacing import find_leaves, reuse_ids
from tokstat.extend.sample import Sample, hold_out
from tokstat.extend.target import choose_scripts, count_characters, letters_by_script, listing, report_unserved
from tokstat.extend.units import count_chunks
from tokstat.tokenizer.base import Tokenizer

DISTINCT_SHARE = 0.35
"""The share of the budget that distinct words may take; with phrases or without spaces, distinct sentences."""


@dataclass(frozen=True)
class HeldOutText:
    """Text to measure on, and the name of the corpus that it came from."""

    corpus: str
    texts: list[str]


@dataclass(frozen=True)
class Planned:
    """A plan that is not written yet, with the facts that the summary reports about it."""

    plan: Plan
    shortfall: str | None = None
    held_out: HeldOutText | None = None
    learning: dict[str, Any] | None = None


def cut_plan(plan: Plan, tokens: int | None, first_id: int | None) -> Planned:
    wanted, had = tokens or len(plan.tokens), len(plan.tokens)
    if wanted < had and plan.base.algorithm != "bpe":
        raise TokstatError(
            "only a BPE plan can be cut: Unigram and WordPiece tokens are chosen as a set. Learn again with --corpus."
        )
    if first_id and plan.replacing:
        raise TokstatError("this plan reuses old ids, so --first-id has no meaning.")
    cut = plan.cut(wanted)
    if not cut.tokens:
        raise TokstatError(f"--tokens {wanted} is too few to finish one character. Ask for more.")
    why = f"The plan has only {had:,} tokens" if wanted > had else "The last tokens would leave a character unfinished"
    shortfall = f"{why}, so this has {len(cut.tokens):,} and not {wanted:,}." if len(cut.tokens) < wanted else None
    return Planned(cut.renumbered(count(first_id)) if first_id else cut, shortfall)


def learn_plan(
    empty: Plan,
    base: Tokenizer,
    sample: Sample,
    corpus: str,
    held_out: HeldOutText | None,
    tokens: int,
    first_id: int,
    keep: frozenset[str] | None,
) -> Planned:
    training, apart = hold_out(sample, held_out.texts if held_out else None)
    if not training:
        raise TokstatError(f"{corpus} leaves no text to learn from. Check --budget, and that --held-out is other text.")
    characters = count_characters(training)
    letters, by_language = letters_by_script(characters), defaultdict[str, Counter[str]](Counter)
    for (language, script), number in sorted(sample.letters.items()):
        by_language[language][script] = number
    scripts = choose_scripts(empty.language.split(",") if empty.language else (), letters, by_language, corpus)
    leaves = None if keep is None else find_leaves(base, keep | scripts, tokens)
    if keep is not None and not leaves:
        raise TokstatError(
            f"{base.name} has no tokens outside {listing(keep | scripts)} to replace. Keep fewer scripts, or leave "
            "--replace out."
        )
    chunks = count_chunks(training, base, empty.phrases, round(sample.budget * DISTINCT_SHARE))
    held_bytes = sum(len(passage) * sample.passages[passage] for passage in sample.passages.keys() - training.keys())
    empty = replace(empty, scripts=tuple(sorted(scripts)), counted_share=chunks.size / (sample.size - held_bytes))
    learned = learn(empty, base, chunks, characters, len(leaves) if leaves else tokens, first_id)
    plan, made = learned.plan, len(learned.plan.tokens)
    if not made and not learned.exhausted:
        raise TokstatError(f"--tokens {tokens} is too few to finish one character. Ask for more.")
    if not made:
        raise TokstatError(
            f"{corpus} yields no token: no pair of {listing(scripts)} tokens of {base.name} that could merge occurs "
            "twice in it. Give more text."
        )
    report_unserved(scripts, (token.text for token in plan.tokens if not token.partial), letters, by_language)
    shortfall = None
    if leaves and keep is not None:
        plan = replace(reuse_ids(plan, leaves), keep=tuple(sorted(keep | scripts)))
    if leaves and made == len(leaves) < tokens:
        shortfall = f"{base.name} has only {made:,} tokens to replace, not {tokens:,}. Keep fewer scripts for more."
    elif made < tokens and not learned.exhausted:
        shortfall = (
            f"Only {made:,} of the {tokens:,} tokens learned proved usable. The corpus has more: raise --tokens."
        )
    elif made < tokens:
        more = "a larger --budget" if plan.counted_share < 1 else "more text"
        shortfall = f"The corpus supports only {made:,} tokens, not {tokens:,}: more would need {more}."
    learning = {
        "corpus_hash": f"{sample.content_hash:016x}",
        "corpus_bytes": sample.size,
        "counted_bytes": chunks.size,
        "budget_bytes": sample.budget,
        "symbols": learned.symbols,
    }
    return Planned(plan, shortfall, HeldOutText(corpus, apart) if apart else None, learning)
