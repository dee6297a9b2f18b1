"""`tokstat scripts`: which writing systems in a text are oversegmented."""

from collections.abc import Iterator, Sequence
from typing import Any, Unpack

import numpy as np

from tokstat.characters import COMMON, MIXED, SCRIPTS
from tokstat.commands.analysis import DEFAULT_BASELINE, input_paths, open_inputs
from tokstat.corpus import Corpus, CorpusSpec, ReadingOptions, open_corpus
from tokstat.errors import TokstatError
from tokstat.languages import language_name, matches
from tokstat.measure.counting import SCRIPT_FIELDS, TextCounts, count_by_script
from tokstat.measure.metrics import Row, is_lossy, oversegmentation, rates, word_unit
from tokstat.measure.survey import Engine, Survey, survey
from tokstat.measure.tally import Integers
from tokstat.measure.words import WordUnit
from tokstat.render.notes import LANGUAGE_AND_TOKENIZER, word_notes
from tokstat.render.views import Column, View, label, share
from tokstat.result import Result
from tokstat.tokenizer.loading import TokenizerSpecs

_CHARACTERS = SCRIPT_FIELDS.index("characters")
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
    """Measure each writing system in a text separately, to show which ones are oversegmented.

    Args:
        languages: Codes or English names, as a list or with commas between, or "all".
        tokenizers: Aliases, Hub ids, folders, files or tokenizer objects: one, a list, or a dictionary by name.
        corpus: A corpus's name, a path or texts, in any form that `compare` takes. FLORES-200 devtest by default.
        baseline: The language whose tokens per character each script is compared with. English by default. If the
            corpus lacks it, it is measured on the model-written sample.
        words: What counts as a word: "unicode", "whitespace", or "gold" for the tokens of a CoNLL-U treebank.
        pattern: The split pattern of a rank file that tokstat does not know, or an alias that has the same pattern.
        engine: "auto" encodes each distinct word once, where that is exact. "reference" encodes every segment whole.
        cluster: The address of a Dask scheduler whose workers should do the counting.
        **reading: How to read the corpus: `column`, `lang_column`, `encoding`, `parallel`, `normalize`, `limit`,
            `sample` and `seed`, as in `compare`.

    Returns:
        A result with one row for each language, tokenizer and script. A language's rows sum to its `compare` row.
    """
    baseline = baseline or DEFAULT_BASELINE
    opened, loaded, failures = open_inputs(languages, tokenizers, corpus, pattern, reading, baseline)
    if opened.languages and not opened.baseline:
        _sample_in(baseline)  # refuse an unknown baseline before the long count
    return script_result(survey(opened, loaded, count_by_script, words, engine, cluster), baseline, failures)


def _sample_in(baseline: str) -> Corpus:
    """Open the built-in sample in the baseline language."""
    if not matches(baseline, open_corpus("sample").languages):
        raise TokstatError(
            f"--baseline {baseline} is neither among the languages measured nor in the model-written sample. "
            "Add text in it to --corpus and --lang, or choose another."
        )
    return open_corpus("sample", [baseline])


def script_result(found: Survey[Integers], baseline: str, failures: Sequence[str] = ()) -> Result:
    """Make the result of `scripts`. If the corpus lacks the baseline language, it is measured on the sample."""
    source = found
    if not matches(baseline, list(found.counts)):
        unit: WordUnit = "unicode" if found.words == "gold" else found.words
        source = survey(_sample_in(baseline), found.tokenizers, count_by_script, unit)
    baseline = source.corpus.baseline or matches(baseline, list(source.counts))[0]
    divisors = {name: _main_script(counts) for name, counts in source.counts[baseline].by_tokenizer.items()}
    rows = [
        {"tokenizer": name, "language": language} | row
        for language in found.languages
        for name, counts in found.counts[language].by_tokenizer.items()
        for row in _script_rows(counts, found.counts[language].text, found.words, divisors[name])
    ]
    notes = [
        f"Overseg.: tokens per character, divided by that of {language_name(baseline)} words in {source.title} "
        "under the same tokenizer. It is a diagnostic, not a cost: scripts pack different amounts into a character.",
        f"{COMMON}: numbers, punctuation and spaces.",
    ]
    if any(row["script"] == MIXED for row in rows):
        notes.append(f"{MIXED}: words with letters of several scripts; `tokstat words` lists them.")
    if names := [name for name, divisor in divisors.items() if divisor is None]:
        notes.append(
            f"No overseg. under {', '.join(names)}: the {language_name(baseline)} text is lost or has no words."
        )
    if any(row["lossy"] for row in rows):
        notes.append("† Lossy: over 1% of this script's characters are lost, so it looks cheaper than it is.")
    view = View(f"Scripts in {found.title}", _COLUMNS, rows, [*notes, *word_notes(rows)], LANGUAGE_AND_TOKENIZER)
    signature = found.signature(baseline=baseline, baseline_corpus=source.corpus.name)
    details = {"credit": found.corpus.credit or None, "corpus_title": found.title, "baseline_title": source.title}
    result = Result(rows, signature, [view], details=details, failures=failures)
    return result.read_from(input_paths(found.tokenizers, found.corpus))


def _named(counts: Integers) -> dict[str, Any]:
    """Name the counts in one column of the array from `count_by_script`."""
    return dict(zip(SCRIPT_FIELDS, counts.tolist(), strict=True))


def _main_script(counts: Integers) -> dict[str, int] | None:
    """Return the counts of the baseline's most frequent script, or None if its text is lost or has no words."""
    total = _named(counts.sum(axis=1))
    main = _named(counts[:, 1 + np.argmax(counts[_CHARACTERS, 1:])])  # column 0 is Common
    return None if is_lossy(total["lost_characters"], total["visible"]) or not main["characters"] else main


def _script_rows(counts: Integers, text: TextCounts, words: WordUnit, baseline: dict[str, int] | None) -> Iterator[Row]:
    """Yield a row for each script of one language under one tokenizer: the most frequent first, and Common last."""
    unit = word_unit(text, words)
    present = np.flatnonzero(counts.any(axis=0)).tolist()
    for script in sorted(present, key=lambda script: (SCRIPTS[script] == COMMON, -counts[_CHARACTERS, script])):
        own = _named(counts[:, script])
        if not unit:
            own["words"] = None
        row = {"script": SCRIPTS[script], "word_unit": unit or words} | rates(**own)
        if SCRIPTS[script] == COMMON:  # its tokens are mostly outside words, so these two figures would mislead
            yield row | {"tokens_per_word": None, "oversegmentation": None}
        else:
            yield row | {"oversegmentation": oversegmentation(own, baseline)}
