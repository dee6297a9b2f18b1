"""`tokstat scripts`: which writing systems in a text are oversegmented."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from tokstat.characters import COMMON, MIXED, SCRIPTS
from tokstat.commands.inputs import DEFAULT_BASELINE, files_of, open_inputs
from tokstat.corpus import Corpus, CorpusSpec, ReadingOptions, open_corpus
from tokstat.errors import TokstatError
from tokstat.languages import language_name, matches
from tokstat.measure.counting import SCRIPT_FIELDS, count_by_script
from tokstat.measure.encoding import Encoding
from tokstat.measure.metrics import LOSSY_ABOVE, Row, rates, ratio, word_unit
from tokstat.measure.survey import Engine, Survey, survey
from tokstat.measure.tally import Integers
from tokstat.measure.words import Words, WordUnit
from tokstat.render.notes import LANGUAGE, word_notes
from tokstat.render.views import Column, View, label, share
from tokstat.result import Result
from tokstat.tokenizer.loading import TokenizerSpecs

_CHARACTERS, _TOKENS, _LOST = map(SCRIPT_FIELDS.index, ("characters", "tokens", "lost_characters"))


def scripts(
    languages: str | Sequence[str] | None = None,
    tokenizers: TokenizerSpecs | None = None,
    corpus: CorpusSpec = None,
    *,
    baseline: str | None = None,
    words: WordUnit = "unicode",
    pattern: str | None = None,
    engine: Engine = "auto",
    cluster: str | None = None,
    **reading: Unpack[ReadingOptions],
) -> Result:
    """One row for each language, tokenizer and script. The counts of a language's rows sum to its `compare` row."""
    baseline = baseline or DEFAULT_BASELINE
    opened, loaded, failures = open_inputs(languages, tokenizers, corpus, pattern, reading, baseline)
    if opened.languages and not opened.baseline:
        _sample_in(baseline)  # to refuse before the count, and not after
    return script_result(survey(opened, loaded, _count, words, engine, cluster), baseline, failures)


def _count(words: Words, encoding: Encoding, position: int) -> Integers:
    return count_by_script(words, encoding)


def _sample_in(baseline: str) -> Corpus:
    if not matches(baseline, open_corpus("sample").languages):
        raise TokstatError(
            f"--baseline {baseline} is neither among the languages measured nor in the model-written sample. "
            "Add text in it to --corpus and --lang, or choose another."
        )
    return open_corpus("sample", [baseline])


def _yardsticks(found: Survey[Integers], baseline: str) -> tuple[dict[str, float | None], str, Survey[Integers]]:
    """Each tokenizer's tokens per character on the baseline's words in its main script; the language; its survey.

    A tokenizer that loses the baseline's text has none.
    """
    if not matches(baseline, list(found.counts)):
        unit: WordUnit = "unicode" if found.words == "gold" else found.words
        found = survey(_sample_in(baseline), found.tokenizers, _count, unit)
    language = found.corpus.baseline or matches(baseline, list(found.counts))[0]
    yardsticks = {}
    for name, counts in found.counts[language].by_tokenizer.items():
        main = 1 + int(np.argmax(counts[_CHARACTERS, 1:]))
        is_lossy = counts[_LOST].sum() > LOSSY_ABOVE * found.counts[language].text.visible
        yardsticks[name] = None if is_lossy else ratio(int(counts[_TOKENS, main]), int(counts[_CHARACTERS, main]))
    return yardsticks, language, found


def script_result(found: Survey[Integers], baseline: str, failures: Sequence[str] = ()) -> Result:
    yardsticks, baseline, source = _yardsticks(found, baseline)
    rows: list[Row] = []
    for language in found.languages:
        text = found.counts[language].text
        unit = word_unit(text, found.words)
        for name, counts in found.counts[language].by_tokenizer.items():
            present = np.flatnonzero(counts.any(axis=0)).tolist()
            for script in sorted(present, key=lambda script: (SCRIPTS[script] == COMMON, -counts[_CHARACTERS, script])):
                fields: dict[str, Any] = dict(zip(SCRIPT_FIELDS, counts[:, script].tolist(), strict=True))
                if not unit:
                    fields["words"] = None
                row = {"tokenizer": name, "language": language, "script": SCRIPTS[script]}
                row |= {"word_unit": unit or found.words} | rates(**fields)
                # Common's tokens are mostly outside words, so they have no figure per word and no yardstick.
                if SCRIPTS[script] == COMMON:
                    rows.append(row | {"tokens_per_word": None, "oversegmentation": None})
                else:
                    rows.append(row | {"oversegmentation": ratio(row["tokens_per_character"], yardsticks[name])})
    notes = [
        f"Overseg.: tokens per character, over that of {language_name(baseline)} words in {source.title} under the "
        "same tokenizer. It is a diagnostic, not a cost: scripts pack different amounts into a character.",
        f"{COMMON}: numbers, punctuation and spaces.",
    ]
    if any(row["script"] == MIXED for row in rows):
        notes.append(f"{MIXED}: words with letters of several scripts; `tokstat words` lists them.")
    if names := [name for name, yardstick in yardsticks.items() if yardstick is None]:
        notes.append(
            f"No overseg. under {', '.join(names)}: the {language_name(baseline)} text is lost or has no words."
        )
    if any(row["lossy"] for row in rows):
        notes.append("† Lossy: over 1% of this script's characters are lost, so its counts flatter the tokenizer.")
    view = View(f"Scripts in {found.title}", _COLUMNS, rows, [*notes, *word_notes(rows)], _GROUP)
    signature = found.signature(baseline=baseline, baseline_corpus=source.corpus.name)
    details = {"credit": found.corpus.credit or None, "corpus_title": found.title, "baseline_title": source.title}
    return Result(
        rows, signature, [view], details=details, failures=failures, inputs=files_of(found.corpus, found.tokenizers)
    )


_GROUP = replace(LANGUAGE, heading="language, tokenizer", value=lambda row: f"{LANGUAGE.cell(row)}, {row['tokenizer']}")
_COLUMNS = (
    label("script", lambda row: row["script"] + (" †" if row["lossy"] else "")),
    Column("words", "words", ","),
    Column("tokens", "tokens", ","),
    Column("per char", "tokens_per_character", ".3f"),
    Column("overseg.", "oversegmentation", ".2f"),
    share("split words", "split_word_rate"),
    share("partial chars", "partial_character_rate"),
    share("lost chars", "lost_character_rate"),
)
