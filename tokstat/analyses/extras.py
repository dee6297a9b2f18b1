"""What `compare` adds when asked: --metrics, --context, --price and --morphemes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

from tokstat.analyses import extra_views
from tokstat.corpus import Corpus, read_records
from tokstat.errors import TokstatError, suggest
from tokstat.feedback import notice
from tokstat.languages import language_name
from tokstat.loaders.tokenizer import Vocabulary
from tokstat.measure import distributions
from tokstat.measure.counting import TokenCounts, count_tokens
from tokstat.measure.distributions import RENYI_POWER, count_in_detail
from tokstat.measure.encoding import Encoding
from tokstat.measure.metrics import ratio
from tokstat.measure.morphemes import GoldWords, score_morphemes
from tokstat.measure.tally import Histogram
from tokstat.measure.words import Words
from tokstat.result import Result, Row, View
from tokstat.survey import Survey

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


def _read_gold_words(path: str | Path, encoding: str | None) -> GoldWords:
    """A table in MorphScore's layout. Rows that do not give one boundary inside their word are left out."""
    words, skipped = [], []
    for line, record in read_records(path, encoding):
        cells = {str(name).strip().lower(): "" if value is None else str(value) for name, value in record.items()}
        if missing := [column for column in ("full_word", "pt1", "rest") if column not in cells]:
            raise TokstatError(
                f"{path}, line {line}: there is no {' or '.join(missing)}. --morphemes takes a table with the columns "
                "full_word, pt1 and rest, as in: walked,walk,ed"
            )
        word, first, rest = cells["full_word"].strip(), cells["pt1"].strip(), cells["rest"].strip()
        if first and rest and first + rest == word:
            words.append((first, rest))
        elif word or first or rest:
            skipped.append(line)
    if not words:
        raise TokstatError(f"{path} has no row whose pt1 and rest join to its full_word, as in: walked,walk,ed")
    if skipped:
        notice(
            f"Skipped {len(skipped):,} of the rows of {path}, where pt1 and rest are not two parts that join to "
            f"full_word (first: line {skipped[0]})."
        )
    return GoldWords(Path(path).name, words)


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
        gold = None if morphemes is None else _read_gold_words(morphemes, encoding)
        return cls(names, None if context is None else int(context), None if price is None else float(price), gold)

    def supported_by(self, corpus: Corpus) -> Self:
        """`all` becomes the metrics that the corpus supports. One that is asked for by name must be among them."""
        obstacle = _why_no_gini(corpus)
        if obstacle and "gini" in self.metrics:
            raise TokstatError(f"there can be no Gini coefficient: {obstacle}")
        if obstacle and "all" in self.metrics:
            notice(f"The Gini coefficient is left out: {obstacle}")
        return (
            replace(self, metrics=tuple(extra_views.COLUMNS) if obstacle else METRICS)
            if "all" in self.metrics
            else self
        )

    @property
    def count(self) -> Callable[[Words, Encoding, int], TokenCounts]:
        return count_in_detail if self.context or _FROM_IDS.keys() & self.metrics else count_tokens

    def added_to(self, result: Result, found: Survey[Any]) -> Result:
        """More fields in each row, and more tables. A figure of a tokenizer stands in each of its rows."""
        if self == Extras():
            return result
        by_tokenizer: dict[str, Row] = {tokenizer.name: {} for tokenizer in found.tokenizers}
        for tokenizer in found.tokenizers:
            if "gini" in self.metrics:
                costs = [row["tokens"] for row in result.rows if row["tokenizer"] == tokenizer.name]
                by_tokenizer[tokenizer.name] |= {"gini": distributions.gini(costs)}
            if self.gold:
                by_tokenizer[tokenizer.name] |= score_morphemes(tokenizer, self.gold)
        rows = [row | self._fields(row, found) | by_tokenizer[row["tokenizer"]] for row in result.rows]
        facts = {
            "renyi_power": RENYI_POWER if "renyi_efficiency" in self.metrics else None,
            "gini_languages": len(found.languages) if "gini" in self.metrics else None,
            "context": self.context,
            "price": self.price,
            "morphemes": self.gold and {self.gold.name: self.gold.sha256},
        }
        signature = {**result.signature, **{name: fact for name, fact in facts.items() if fact is not None}}
        views = [*result.views, *self._views(rows, result.signature["baseline"])]
        return replace(result, rows=rows, signature=signature, views=views)

    def _fields(self, row: Row, found: Survey[Any]) -> Row:
        counts = found.counts[row["language"]].by_tokenizer[row["tokenizer"]]
        vocabulary = next(each for each in found.tokenizers if each.name == row["tokenizer"]).vocabulary
        fields: Row = {}
        for name in self.metrics:
            if name in _FROM_IDS:
                fields |= _FROM_IDS[name](counts.distributions.ids, vocabulary)
            elif name.endswith("_per_token"):
                fields[name] = ratio(row[name.removesuffix("_per_token")], row["tokens"])
        if self.context:
            lengths = counts.distributions.lengths
            fields["context_words"] = ratio(self.context, row["tokens_per_word"])
            fields["context_share"] = ratio(1, row["premium"])
            fields["overflow_rate"] = int(lengths.counts[lengths.keys > self.context].sum()) / row["segments"]
        if self.price is not None:
            fields["cost"] = self.price * row["tokens"] / 1e6
            fields["cost_per_million_baseline_tokens"] = row["premium"] and self.price * row["premium"]
        return fields

    def _views(self, rows: list[Row], baseline: str | None) -> Iterator[View]:
        if names := [name for name in self.metrics if name != "gini"]:
            yield extra_views.metrics_view(rows, names)
        if "gini" in self.metrics:
            yield extra_views.gini_view(rows)
        if self.context:
            yield extra_views.context_view(rows, self.context, baseline and language_name(baseline))
        if self.price is not None:
            yield extra_views.price_view(rows, self.price, baseline and language_name(baseline))
        if self.gold:
            yield extra_views.morpheme_view(rows, self.gold)
