"""How an extension changes other languages: English, and those that share a script with the target."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from tokstat.corpus.named import Named, is_flores_here, named_corpus
from tokstat.errors import TokstatError
from tokstat.extend.plan import Plan
from tokstat.extend.planning import HeldOutText
from tokstat.languages import matches, scripts_of
from tokstat.lists import split_commas
from tokstat.measure.metrics import ratio
from tokstat.progress import notice
from tokstat.store import sample_lines
from tokstat.tokenizer.base import Tokenizer

ENGLISH = "eng_Latn"
SEGMENTS = (20, 100)
"""The fewest and the most segments of each neighbour to encode."""
ALL_SEGMENTS = 2000

T = TypeVar("T")


def changes(base: Tokenizer, whole: Tokenizer, texts: Sequence[str]) -> dict[str, Any]:
    before, after = base.ids(texts), whole.ids(texts)
    changed = sum(old != new for old, new in zip(before.tolist(), after.tolist(), strict=True))
    counts = {"tokens_before": len(before.flat), "tokens_after": len(after.flat)}
    return {"segments": len(texts), "changed": changed, "changed_rate": ratio(changed, len(texts)), **counts}


def english_text(plan: Plan) -> HeldOutText:
    """The sample's English; for tokens in Latin script, which change English, all of FLORES's if it is here."""
    if "Latin" in plan.scripts and is_flores_here():
        with suppress(TokstatError):  # `measure_neighbours` reports it
            flores = named_corpus("flores")
            assert flores
            return HeldOutText(flores.title, {ENGLISH: flores.spread([ENGLISH], ALL_SEGMENTS)[0]})
    return HeldOutText("the model-written sample", {ENGLISH: sample_lines(ENGLISH)})


def on_flores_or_sample(measure: Callable[[Named], T]) -> T:
    """Measure on FLORES if this machine has it, and else on the sample. Nothing is downloaded."""
    flores, sample = named_corpus("flores"), named_corpus("sample")
    assert flores and sample
    if is_flores_here():
        try:
            return measure(flores)
        except TokstatError as error:
            notice(f"Other languages are measured on the model-written sample. {error}")
    return measure(sample)


def measure_neighbours(plan: Plan, base: Tokenizer, whole: Tokenizer) -> dict[str, Any]:
    return on_flores_or_sample(lambda corpus: _measure(corpus, plan, base, whole))


def _measure(corpus: Named, plan: Plan, base: Tokenizer, whole: Tokenizer) -> dict[str, Any]:
    own = {ENGLISH, *(code for target in split_commas(plan.language) for code in matches(target, corpus.languages))}
    others = [code for code in corpus.languages if code not in own and not scripts_of(code).isdisjoint(plan.scripts)]
    segments = min(max(ALL_SEGMENTS // max(1, len(others)), SEGMENTS[0]), SEGMENTS[1])
    rows = []
    for language, texts in zip(others, corpus.spread(others, segments) if others else (), strict=True):
        rows.append({"language": language, **changes(base, whole, texts)})
    rows.sort(key=lambda row: (-row["changed_rate"], row["tokens_after"] / row["tokens_before"]))
    return {"corpus": corpus.title, "is_sample": corpus.family == "sample", "languages": rows}
