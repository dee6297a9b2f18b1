"""The corpus and the tokenizers that an analysis was asked about."""

from collections.abc import Sequence
from pathlib import Path

from tokstat.corpus import Corpus, CorpusSpec, Reading, ReadingOptions, open_corpus
from tokstat.errors import TokstatError, suggest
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
    """The corpus, the tokenizers that load, and a message for each that does not."""
    for name in reading.keys() - ReadingOptions.__annotations__:
        near = suggest("languages" if name == "lang" else name, ["languages", "tokenizers", *vars(Reading())])
        raise TokstatError(f"there is no argument {name!r}.{near}")
    return open_corpus(corpus, languages, Reading(**reading), baseline), *load_tokenizers(tokenizers, pattern)


def files_of(corpus: Corpus, tokenizers: Sequence[Tokenizer]) -> list[Path]:
    """The local files that an analysis reads."""
    return [path.absolute() for path in (*corpus.paths, *(each.source.path for each in tokenizers)) if path]
