"""The corpus that `tune --held-out` names: choosing its languages, and drawing the segments to measure."""

import os
import re
from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any

from tokstat.corpus import Batch, Corpus, CorpusSpec, corpus_names, open_corpus
from tokstat.corpus.named import Named
from tokstat.corpus.script_check import Labelled, check_labels, count_letters
from tokstat.errors import TokstatError
from tokstat.languages import UNKNOWN_LANGUAGE, as_language
from tokstat.lists import split_commas
from tokstat.measure.signature import hash_texts
from tokstat.model.task_inputs import batch_per_language

Languages = str | Sequence[str] | None


@dataclass(frozen=True)
class HeldOut:
    corpus: Corpus
    batches: list[Batch]
    """The segments to measure, in one batch for each language."""

    def signature(self) -> dict[str, Any]:
        texts = (f"{batch.language} {text}" for batch in self.batches for text in batch.texts)
        return {"held_out_corpus": self.corpus.name, "held_out_hash": hash_texts(texts)}


def check_held_out_options(held_out: CorpusSpec | int, languages: Languages, training: CorpusSpec) -> None:
    """Refuse what is wrong with `held_out` and its `languages` before any corpus is opened."""
    only = held_out[0] if isinstance(held_out, list | tuple) and len(held_out) == 1 else held_out
    if isinstance(only, int) or (isinstance(only, str) and only.isdecimal() and not os.path.lexists(only)):
        raise TokstatError(
            f"--held-out takes a corpus, not a number. To measure {only} segments of each language, use "
            f"--held-out-segments {only} (in Python, held_out_segments={only})."
        )
    if languages and not held_out:
        raise TokstatError("--held-out-lang chooses from a held-out corpus. Name one, as in --held-out ntrex.")
    if isinstance(held_out, str | list | tuple | dict) and held_out == training:
        raise _given_as_both("the same text")


def open_held_out(
    spec: CorpusSpec, languages: Languages, segments: int, training: Corpus, training_languages: Languages
) -> HeldOut:
    """Draw `segments` of each language from a corpus. In parallel text they are the same rows in every language.

    Without `languages`, a named corpus is read in the training languages, and the user's own text in all of its own.
    """
    hint = ""
    if not languages and _has_named_corpus(spec):
        hint = " Choose its languages with --held-out-lang."
        languages = _trained_languages(training, training_languages)
        if not languages:
            raise TokstatError(
                f"--held-out has several languages, and {training.name} is not labelled with one. Choose those to "
                "measure, as in --held-out-lang ukr,eng, or label the training text with --lang."
            )
    # The reading options were given for the training corpus, so those that cannot suit this one are dropped.
    is_several = isinstance(spec, Sized) and not isinstance(spec, str) and len(spec) > 1
    reading = replace(training.reading, limit=None, sample=segments, parallel=training.reading.parallel and is_several)
    try:
        corpus = open_corpus(spec, languages, reading, need_columns=False)
        batches = list(batch_per_language(corpus).values())
    except TokstatError as error:
        cause = re.sub(r"--lang\b(?!-)", "--held-out-lang", str(error)).replace("--corpus", "--held-out")
        raise TokstatError(f"--held-out: {cause}{hint}") from error
    if shared := _shared_source(corpus, training):
        raise _given_as_both(shared)
    if not languages and corpus.languages == [UNKNOWN_LANGUAGE]:
        # Unlabelled text is taken to be in the training language, if there is just one.
        labels = _listed(training_languages) or _listed(training.languages)
        if len(labels) == 1:
            language = as_language(labels[0], training.languages) or UNKNOWN_LANGUAGE
            check_labels({Labelled(language, corpus.name, by_row=False): count_letters(batches[0].texts)})
            batches = [replace(batches[0], language=language)]
    return HeldOut(corpus, batches)


def _listed(languages: Languages) -> list[str]:
    """Return the languages that --lang names. `all` and `und` name none."""
    return [name for name in split_commas(languages) if name.lower() not in ("all", UNKNOWN_LANGUAGE)]


def _trained_languages(training: Corpus, typed: Languages) -> list[str]:
    """Return --lang's languages, or else the corpus's. A table with a language column is read to find them."""
    return _listed(typed) or _listed(training.languages or sorted({batch.language for batch in training.batches()}))


def _has_named_corpus(spec: CorpusSpec) -> bool:
    names = {name.lower() for name in corpus_names()}
    items = spec if isinstance(spec, list | tuple) else [spec]
    return any(isinstance(item, str) and item.lower() in names for item in items)


def _shared_source(one: Corpus, other: Corpus) -> str | None:
    """Return the name of a file or named corpus that both read. A workbook may be read for two different sheets."""

    def sources(corpus: Corpus) -> set[str]:
        files = {str(path) for path in corpus.paths if path.is_file() and path.suffix not in (".xlsx", ".xlsm")}
        return files | {reader.title for reader in corpus.whole.readers if isinstance(reader, Named)}

    return min(sources(one) & sources(other), default=None)


def _given_as_both(name: str) -> TokstatError:
    return TokstatError(
        f"{name} is given as both --corpus and --held-out. Name other text to measure on, or leave out --held-out "
        "to split some off the training corpus."
    )
