"""What the measuring commands share: opening their inputs, and making a result of several tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from tokstat.corpus import Corpus, CorpusSpec, Reading, ReadingOptions, open_corpus
from tokstat.errors import TokstatError, suggest
from tokstat.measure.metrics import Row
from tokstat.render.views import View
from tokstat.result import Result
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.loading import TokenizerSpecs, load_tokenizers

DEFAULT_BASELINE = "eng"


def open_inputs(
    languages: str | Sequence[str] | None,
    tokenizers: TokenizerSpecs | None,
    corpus: CorpusSpec,
    pattern: str | None,
    reading: ReadingOptions,
    baseline: str | None = None,
) -> tuple[Corpus, list[Tokenizer], list[str]]:
    """Return the corpus, the tokenizers that load, and a message for each one that does not."""
    for name in reading.keys() - ReadingOptions.__annotations__:
        near = suggest("languages" if name == "lang" else name, ["languages", "tokenizers", *vars(Reading())])
        raise TokstatError(f"there is no argument {name!r}.{near}")
    return open_corpus(corpus, languages, Reading(**reading), baseline), *load_tokenizers(tokenizers, pattern)


def input_paths(tokenizers: Sequence[Tokenizer], corpus: Corpus | None = None) -> list[Path]:
    """List the local files of the corpus and the tokenizers, which no output may replace."""
    paths = [*(corpus.paths if corpus else ()), *(tokenizer.source.path for tokenizer in tokenizers)]
    return [path for path in paths if path]


@dataclass(frozen=True)
class Section:
    """One table of a result that has several. `view` may rearrange or shorten `rows`."""

    rows: list[Row]
    view: View
    if_empty: str = ""
    """The sentence to show in place of a table with no rows."""


def check_only(only: str | None, names: Any) -> None:
    """Refuse an `only` that names no section. `names` is the Literal type of the sections' names."""
    if only is not None and only not in get_args(names):
        raise TokstatError(f"only is {only!r}. Use {', '.join(get_args(names))}.")


def join_sections(
    sections: Mapping[str, Section], signature: Mapping[str, Any], credit: str | None, failures: Sequence[str]
) -> Result:
    """Make a result whose rows are the first section's. The other sections go in `details`, under their names."""
    first, *others = sections
    details = {name: sections[name].rows for name in others} | {"credit": credit or None}
    views = [section.view for section in sections.values() if section.rows]
    summary = [section.if_empty for section in sections.values() if section.if_empty and not section.rows]
    return Result(sections[first].rows, signature, views, summary, details, failures)
