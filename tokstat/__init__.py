"""Measure what a language costs under each tokenizer, and give a model tokens for it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tokstat.errors import TokstatError as TokstatError
from tokstat.version import __version__ as __version__

if TYPE_CHECKING:
    from tokstat.analyses.comparison import compare as compare
    from tokstat.analyses.costly_words import words as words
    from tokstat.analyses.tokenized import show as show
    from tokstat.analyses.vocabularies import vocab as vocab
    from tokstat.analyses.writing_systems import scripts as scripts
    from tokstat.export.checkpoint import export_checkpoint as export_checkpoint
    from tokstat.extend.extension import extend_tokenizer as extend_tokenizer
    from tokstat.loaders import load_tokenizer as load_tokenizer
    from tokstat.model.evaluation import evaluate as evaluate
    from tokstat.model.tuning import tune as tune
    from tokstat.page.reporting import report as report
    from tokstat.result import Result as Result
    from tokstat.train.training import train_tokenizer as train_tokenizer

# Imported on first use, so that `tokstat --help` pays for no library.
_HOMES = {
    "Result": "tokstat.result",
    "compare": "tokstat.analyses.comparison",
    "evaluate": "tokstat.model.evaluation",
    "export_checkpoint": "tokstat.export.checkpoint",
    "extend_tokenizer": "tokstat.extend.extension",
    "load_tokenizer": "tokstat.loaders",
    "report": "tokstat.page.reporting",
    "scripts": "tokstat.analyses.writing_systems",
    "show": "tokstat.analyses.tokenized",
    "train_tokenizer": "tokstat.train.training",
    "tune": "tokstat.model.tuning",
    "vocab": "tokstat.analyses.vocabularies",
    "words": "tokstat.analyses.costly_words",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tokstat' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted([*_HOMES, "TokstatError", "__version__"])
