"""`tokstat words`: the words that waste the most tokens, the mixed-script words and the lost characters."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Unpack

import numpy as np
import polars as pl

from tokstat.characters import COMMON, MIXED, SCRIPTS, script_of
from tokstat.commands.inputs import files_of, open_inputs
from tokstat.commands.sections import Section, check_only, sectioned
from tokstat.corpus import CorpusSpec, ReadingOptions
from tokstat.errors import TokstatError
from tokstat.measure.metrics import LOSSY_ABOVE, Row, ratio, word_unit
from tokstat.measure.pieces import piece_rows
from tokstat.measure.survey import Engine, Survey, survey
from tokstat.measure.tally import Histogram
from tokstat.measure.word_counts import WordCounts, count_words, cut_table, read_cut, top_words
from tokstat.measure.words import WordUnit
from tokstat.render.notes import LANGUAGE, word_notes
from tokstat.render.pieces import PIECES, legend, spell_text
from tokstat.render.views import Column, View, label, share
from tokstat.result import Result
from tokstat.tokenizer.loading import TokenizerSpecs

WordList = Literal["costliest", "mixed", "lost"]
DEFAULT_TOP = 10
_MOST_NAMED = 6
_LONGEST_CELL = 120


def words(
    languages: str | Sequence[str] | None = None,
    tokenizers: TokenizerSpecs | None = None,
    corpus: CorpusSpec = None,
    *,
    top: int = DEFAULT_TOP,
    only: WordList | None = None,
    words: WordUnit = "unicode",
    pattern: str | None = None,
    engine: Engine = "auto",
    cluster: str | None = None,
    **reading: Unpack[ReadingOptions],
) -> Result:
    """The `top` costliest words of each language and tokenizer. `details` holds the `mixed` and `lost` lists.

    `only` makes one of the three lists the whole result.
    """
    check_only(only, WordList)
    if top < 1:
        raise TokstatError(f"top is {top}. Use 1 or more.")
    opened, loaded, failures = open_inputs(languages, tokenizers, corpus, pattern, reading)
    return word_result(survey(opened, loaded, count_words, words, engine, cluster), top, only, failures)


def word_result(
    found: Survey[WordCounts], top: int = DEFAULT_TOP, only: WordList | None = None, failures: Sequence[str] = ()
) -> Result:
    costliest: list[Row] = []
    mixed: list[Row] = []
    lost: list[Row] = []
    lossy = []
    units = {language: word_unit(found.counts[language].text, found.words) for language in found.languages}
    for language in found.languages:
        for name, counts in found.counts[language].by_tokenizer.items():
            key = {"tokenizer": name, "language": language}
            lost += [key | row for row in _lost(counts.lost, top)]
            if units[language]:
                table = cut_table(counts.cuts)
                odd = table.filter(script=SCRIPTS.index(MIXED))
                costliest += [key | row for row in top_rows(table, "extra_tokens", top, counts.tokens)]
                mixed += [key | row | _strays(row["word"]) for row in top_rows(odd, "count", top, counts.tokens)]
                if counts.lost.counts.sum() > LOSSY_ABOVE * found.counts[language].text.visible:
                    lossy.append(f"{name} on {language}")
    caveats = word_notes([{"language": code, "word_unit": unit, "words": unit} for code, unit in units.items()])
    if lossy:
        where = ", ".join(lossy) if len(lossy) <= _MOST_NAMED else f"{len(lossy)} pairs of tokenizer and language"
        caveats.append(f"Over 1% of the characters are lost ({where}), and a lost word looks cheap.")
    note = "Extra: tokens beyond one for each use. Share: of all the text's tokens. Pieces: the commonest cut."
    notes = [note, *_legend(costliest), *caveats]
    sections = {
        "costliest": Section(
            costliest,
            View(f"Costliest words in {found.title}", _COSTLIEST, costliest, notes, _GROUP),
            " ".join(["No word was found that takes more than one token.", *caveats]),
        ),
        "mixed": Section(
            mixed,
            View(f"Commonest mixed-script words in {found.title}", _MIXED, mixed, _legend(mixed), _GROUP),
            "No word was found that mixes scripts.",
        ),
        "lost": Section(
            lost,
            View(f"Commonest lost characters in {found.title}", _LOST, lost, group=_GROUP),
            "No character is lost.",
        ),
    }
    chosen: dict[str, Section] = {only: sections[only]} if only else sections
    result = sectioned(chosen, found.signature(top=top), found.corpus.credit, failures)
    return replace(result, inputs=files_of(found.corpus, found.tokenizers))


def top_rows(table: pl.DataFrame, by: str, top: int, all_tokens: int) -> list[Row]:
    """The first words of a `cut_table`, as a result's rows."""
    return [
        {
            "word": row["word"],
            "script": SCRIPTS[row["script"]],
            "count": row["count"],
            "tokens": row["tokens"],
            "tokens_per_word": row["tokens"] / row["count"],
            "extra_tokens": row["extra_tokens"],
            "extra_share": ratio(row["extra_tokens"], all_tokens),
            "pieces": piece_rows(read_cut(row["cut"])),
        }
        for row in top_words(table, by, top).iter_rows(named=True)
    ]


def _strays(word: str) -> Row:
    """The word's scripts, commonest first, and its letters that are not of the first."""
    letters = [letter for letter in word if letter.isalpha() and script_of(letter) != COMMON]
    scripts = [script for script, _ in Counter(map(script_of, letters)).most_common()]
    return {"scripts": scripts, "stray_letters": "".join(c for c in letters if script_of(c) != scripts[0])}


def _lost(lost: Histogram, top: int) -> list[Row]:
    order = np.argsort(-lost.counts, kind="stable")[:top]
    return [
        {"character": chr(code), "code_point": f"U+{code:04X}", "name": unicodedata.name(chr(code), None)}
        | {"script": script_of(chr(code)), "count": count}
        for code, count in zip(lost.keys[order].tolist(), lost.counts[order].tolist(), strict=True)
    ]


def _legend(rows: Sequence[Row]) -> list[str]:
    return legend(piece for row in rows for piece in row["pieces"])


def _abridged(column: Column) -> Column:
    """A run of base64 is a word too, and would fill thousands of lines. JSON and CSV hold it whole."""

    def cell(row: Row) -> str:
        text = column.cell(row)
        return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"

    return label(column.heading, cell)


_GROUP = label("language, tokenizer", lambda row: f"{LANGUAGE.cell(row)}, {row['tokenizer']}")
_WORD, _COUNT = _abridged(label("word", "word")), Column("count", "count", ",")
_COSTLIEST = (
    _WORD,
    _COUNT,
    Column("tokens each", "tokens_per_word", ".1f"),
    Column("extra", "extra_tokens", ","),
    share("share", "extra_share"),
    _abridged(PIECES),
)
_MIXED = (
    _WORD,
    _COUNT,
    _abridged(label("stray letters", lambda row: f"{row['stray_letters']} ({', '.join(row['scripts'][1:])})")),
    _abridged(PIECES),
)
_LOST = (
    label("char", lambda row: spell_text(row["character"])),
    _COUNT,
    label("code", "code_point"),
    label("name", "name"),
)
