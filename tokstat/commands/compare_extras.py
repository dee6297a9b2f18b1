"""What `compare` adds when asked: --metrics, --context, --price and --morphemes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

from tokstat.commands import compare_tables as extra_views
from tokstat.commands.compare_tables import Yardstick
from tokstat.corpus import Corpus
from tokstat.errors import TokstatError, suggest
from tokstat.measure import distributions
from tokstat.measure.counting import TokenCounts, count_tokens
from tokstat.measure.distributions import RENYI_POWER, count_in_detail
from tokstat.measure.encoding import Encoding
from tokstat.measure.metrics import Row, ratio
from tokstat.measure.morphemes import GoldWords, language_of, read_word_list, score_morphemes
from tokstat.measure.ranking import whole_counts
from tokstat.measure.survey import Survey
from tokstat.measure.tally import Histogram
from tokstat.measure.words import Words
from tokstat.progress import notice
from tokstat.render.views import View
from tokstat.result import Result
from tokstat.tokenizer.base import Vocabulary

METRICS = (*extra_views.COLUMNS, "gini")
_ALSO = {
    "chars_per_token": "characters_per_token",
    "renyi": "renyi_efficiency",
    "utilisation": "vocabulary_utilisation",
    "rank": "mean_token_rank",
}


def _renyi(ids: Histogram, vocabulary: Vocabulary) -> Row:
    return {
        "renyi_efficiency": distributions.renyi_efficiency(ids, distributions.vocabulary_size(vocabulary)),
        "renyi_efficiency_observed": distributions.renyi_efficiency(ids, len(ids.keys)),
    }


_FROM_IDS: dict[str, Callable[[Histogram, Vocabulary], Row]] = {
    "renyi_efficiency": _renyi,
    "vocabulary_utilisation": distributions.utilisation,
    "mean_token_rank": lambda ids, _: {"mean_token_rank": distributions.mean_token_rank(ids)},
}


def _metric(typed: str) -> str:
    name = typed.lower().replace("-", "_").replace("é", "e").replace("utilization", "utilisation")
    if (name := _ALSO.get(name, name)) not in (*METRICS, "all"):
        raise TokstatError(f"{typed!r} is not a metric.{suggest(name, METRICS)} Use {', '.join(METRICS)}, or all.")
    return name


def _yardstick(found: Survey[Any]) -> Yardstick | None:
    if not found.baseline or not (whole := whole_counts(found, found.baseline)):
        return None
    name = min(whole, key=lambda name: whole[name].tokens)
    return Yardstick(found.baseline, name, whole[name].tokens)


def _why_no_gini(corpus: Corpus) -> str | None:
    if not corpus.parallel:
        return (
            f"it compares the cost of the same content across languages, and {corpus.name} is not parallel text. "
            "Use flores or ntrex, or LANG=PATH files with --parallel."
        )
    if len(corpus.languages) < 2:
        return "it is taken over the languages that --lang chooses, and there is only one. Choose more, or all."
    return None


@dataclass(frozen=True)
class Extras:
    metrics: tuple[str, ...] = ()
    context: int | None = None
    price: float | None = None
    gold: GoldWords | None = None

    @classmethod
    def of(
        cls,
        metrics: str | Sequence[str] | None,
        context: Any,
        price: Any,
        morphemes: str | Path | None,
        encoding: str | None,
    ) -> Self:
        """Refuse what is wrong before any tokenizer is loaded."""
        typed = ",".join([metrics] if isinstance(metrics, str) else metrics or ()).split(",")
        names = tuple(dict.fromkeys(map(_metric, filter(None, map(str.strip, typed)))))
        if context is not None and not (isinstance(context, Integral) and int(context) >= 1):
            raise TokstatError(f"--context is {context!r}. Give the window's size in tokens, such as 8192.")
        if price is not None and not (isinstance(price, Real) and 0 <= float(price) < 1e15):
            raise TokstatError(f"--price is {price!r}. Give the price of a million tokens, such as 2.5.")
        gold = None if morphemes is None else read_word_list(morphemes, encoding)
        return cls(names, None if context is None else int(context), None if price is None else float(price), gold)

    def supported_by(self, corpus: Corpus) -> Self:
        """`all` becomes the metrics that the corpus supports. One that is asked for by name must be among them."""
        obstacle = _why_no_gini(corpus)
        if obstacle and "gini" in self.metrics:
            raise TokstatError(f"there can be no Gini coefficient: {obstacle}")
        if "all" not in self.metrics:
            return self
        if obstacle:
            notice(f"The Gini coefficient is left out: {obstacle}")
        return replace(self, metrics=tuple(extra_views.COLUMNS) if obstacle else METRICS)

    @property
    def count(self) -> Callable[[Words, Encoding, int], TokenCounts]:
        return count_in_detail if self.context or _FROM_IDS.keys() & self.metrics else count_tokens

    def added_to(self, result: Result, found: Survey[Any]) -> Result:
        """More fields in each row, and more tables."""
        if self == Extras():
            return result
        if "gini" in self.metrics and found.not_translations.keys() & found.languages:
            reason = "it compares the cost of the same content, and not all of these lines are translations."
            notice(f"The Gini coefficient is left out: {reason}")
            return replace(self, metrics=tuple(name for name in self.metrics if name != "gini")).added_to(result, found)
        yardstick, details = _yardstick(found), dict(result.details)
        rows = [row | self._fields(row, found, yardstick) for row in result.rows]
        if "gini" in self.metrics:
            for tokenizer in found.tokenizers:
                own = [row for row in rows if row["tokenizer"] == tokenizer.name]
                gini = distributions.gini([row["tokens"] for row in own])
                for row in own:
                    row["gini"] = gini
        if self.context or self.price is not None:
            details["same_content"] = asdict(yardstick) if yardstick else None
        views = [*result.views, *self._views(rows, found, yardstick)]
        if self.gold:
            scores = {tokenizer.name: score_morphemes(tokenizer, self.gold) for tokenizer in found.tokenizers}
            language = language_of(self.gold, found.languages)
            for row in rows:
                score = scores[row["tokenizer"]]
                row.update(score if row["language"] == language else dict.fromkeys(score))
            details["morphemes"] = [{"tokenizer": name, "language": language} | score for name, score in scores.items()]
            views.append(extra_views.morpheme_view(details["morphemes"], self.gold))
        facts = {
            "renyi_power": RENYI_POWER if "renyi_efficiency" in self.metrics else None,
            "gini_languages": len(found.languages) if "gini" in self.metrics else None,
            "context": self.context,
            "price": self.price,
            "morphemes": self.gold and {self.gold.name: self.gold.sha256},
        }
        signature = {**result.signature, **{name: fact for name, fact in facts.items() if fact is not None}}
        result = replace(result, rows=rows, signature=signature, views=views, details=details)
        return result.read_from([self.gold.path] if self.gold else [])

    def _fields(self, row: Row, found: Survey[Any], yardstick: Yardstick | None) -> Row:
        counts = found.counts[row["language"]].by_tokenizer[row["tokenizer"]]
        vocabulary = next(each for each in found.tokenizers if each.name == row["tokenizer"]).vocabulary
        fields: Row = {}
        for name in self.metrics:
            if name in _FROM_IDS:
                fields |= _FROM_IDS[name](counts.distributions.ids, vocabulary)
            elif name.endswith("_per_token"):
                fields[name] = ratio(row[name.removesuffix("_per_token")], row["tokens"])
        # Unlike the premium, this has the same divisor under every tokenizer, so it compares them.
        is_translated = row["language"] not in found.not_translations
        relative = ratio(row["tokens"], yardstick.tokens) if yardstick and is_translated else None
        if self.context:
            lengths = counts.distributions.lengths
            overflowing = int(lengths.counts[lengths.keys > self.context].sum())
            fields["context_words"] = ratio(self.context, row["tokens_per_word"])
            fields["context_share"] = ratio(1, row["premium"])
            fields["same_content_share"] = ratio(1, relative)
            fields["overflow_rate"] = ratio(overflowing, int(lengths.counts.sum()))
        if self.price is not None:
            fields["cost"] = self.price * row["tokens"] / 1e6
            fields["cost_per_million_baseline_tokens"] = row["premium"] and self.price * row["premium"]
            fields["same_content_cost"] = relative and self.price * relative
        return fields

    def _views(self, rows: list[Row], found: Survey[Any], yardstick: Yardstick | None) -> Iterator[View]:
        if names := [name for name in self.metrics if name != "gini"]:
            yield extra_views.metrics_view(rows, names, found.title)
        if "gini" in self.metrics:
            yield extra_views.gini_view(rows, found.title)
        if self.context:
            yield extra_views.context_view(rows, self.context, found, yardstick)
        if self.price is not None:
            yield extra_views.price_view(rows, self.price, found, yardstick)
