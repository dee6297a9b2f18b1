"""`tokstat words`: the words that waste the most tokens, the mixed-script words and the lost characters."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Literal, Unpack

import numpy as np
import polars as pl

from tokstat.characters import COMMON, MIXED, SCRIPTS, script_of
from tokstat.commands.analysis import Section, check_only, input_paths, join_sections, open_inputs
from tokstat.corpus import CorpusSpec, ReadingOptions
from tokstat.errors import TokstatError
from tokstat.measure.metrics import Row, is_lossy, word_cost, word_unit
from tokstat.measure.survey import Engine, Survey, survey
from tokstat.measure.tally import Histogram
from tokstat.measure.word_counts import SPLIT_CHARACTERS, WordCounts, count_words, cut_table, read_cut, top_words
from tokstat.measure.words import WordUnit
from tokstat.render.notes import LANGUAGE_AND_TOKENIZER, word_notes
from tokstat.render.pieces import first_pieces, legend, spell, spell_text
from tokstat.render.views import FEW_LANGUAGES, Column, View, label, share
from tokstat.result import Result
from tokstat.tokenizer.loading import TokenizerSpecs

WordList = Literal["costliest", "mixed", "lost"]
DEFAULT_TOP = 10
_LONGEST_CELL = 120
_COUNT = Column("count", "count", ",")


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
    """List the words that waste the most tokens, the words that mix scripts, and the characters that are lost.

    Args:
        languages: Codes or English names, as a list or with commas between, or "all".
        tokenizers: Aliases, Hub ids, folders, files or tokenizer objects: one, a list, or a dictionary by name.
        corpus: A corpus's name, a path or texts, in any form that `compare` takes. FLORES-200 devtest by default.
        top: The length of each list, for each language and tokenizer.
        only: Return just one list, as the result's rows: "costliest", "mixed" or "lost".
        words: What counts as a word: "unicode", "whitespace", or "gold" for the tokens of a CoNLL-U treebank.
        pattern: The split pattern of a rank file that tokstat does not know, or an alias that has the same pattern.
        engine: "auto" encodes each distinct word once, where that is exact. "reference" encodes every segment whole.
        cluster: The address of a Dask scheduler whose workers should do the counting.
        **reading: How to read the corpus: `column`, `lang_column`, `encoding`, `parallel`, `normalize`, `limit`,
            `sample` and `seed`, as in `compare`.

    Returns:
        A result whose rows are the costliest words. Its `details` hold the `mixed` and `lost` lists.
    """
    check_only(only, WordList)
    if top < 1:
        raise TokstatError(f"top is {top}. Use 1 or more.")
    opened, loaded, failures = open_inputs(languages, tokenizers, corpus, pattern, reading)
    return _result(survey(opened, loaded, count_words, words, engine, cluster), top, only, failures)


def _result(found: Survey[WordCounts], top: int, only: WordList | None, failures: Sequence[str]) -> Result:
    costliest: list[Row] = []
    mixed: list[Row] = []
    lost: list[Row] = []
    lossy = []
    stray_letters = cache(_stray_letters)  # the tokenizers share their words, which may be huge
    units = {language: word_unit(found.counts[language].text, found.words) for language in found.languages}
    for language in found.languages:
        for name, counts in found.counts[language].by_tokenizer.items():
            key = {"tokenizer": name, "language": language}
            lost += [key | row for row in _lost_rows(counts.lost, top)]
            if units[language]:
                table = cut_table(counts.cuts)
                mixed_table = table.filter(script=SCRIPTS.index(MIXED))
                costliest += [key | row for row in top_rows(table, "extra_tokens", top, counts.tokens)]
                mixed += [
                    key | row | stray_letters(row["word"]) for row in top_rows(mixed_table, "count", top, counts.tokens)
                ]
                if is_lossy(int(counts.lost.counts.sum()), found.counts[language].text.visible):
                    lossy.append(f"{name} on {language}")
    caveats = word_notes([{"language": code, "word_unit": unit, "words": unit} for code, unit in units.items()])
    if lossy:
        where = ", ".join(lossy) if len(lossy) <= FEW_LANGUAGES else f"{len(lossy)} pairs of tokenizer and language"
        caveats.append(f"Over 1% of the characters are lost ({where}), and a lost word looks cheap.")
    sections = {
        "costliest": Section(
            costliest,
            _costliest_view(costliest, found.title, caveats),
            " ".join(["No word was found that takes more than one token.", *caveats]),
        ),
        "mixed": Section(mixed, _mixed_view(mixed, found.title), "No word was found that mixes scripts."),
        "lost": Section(lost, _lost_view(lost, found.title), "No character is lost."),
    }
    chosen: dict[str, Section] = {only: sections[only]} if only else sections
    result = join_sections(chosen, found.signature(top=top), found.corpus.credit, failures)
    return result.read_from(input_paths(found.tokenizers, found.corpus))


def top_rows(table: pl.DataFrame, by: str, top: int, all_tokens: int) -> list[Row]:
    """Return the `top` words of a `cut_table` by the column `by`, as a result's rows."""
    return [
        {
            "word": row["word"],
            "script": SCRIPTS[row["script"]],
            **word_cost(row["count"], row["tokens"], row["extra_tokens"], all_tokens),
            "pieces": read_cut(row["cut"]),
            "pieces_shortened": len(row["word"]) > SPLIT_CHARACTERS,
        }
        for row in top_words(table, by, top).iter_rows(named=True)
    ]


def _stray_letters(word: str) -> Row:
    """Return the word's scripts, the most frequent first, and its letters that are in any other."""
    counts, by_script = Counter(word), Counter[str]()
    for character, count in counts.items():
        if character.isalpha() and script_of(character) != COMMON:
            by_script[script_of(character)] += count
    scripts = [script for script, _ in by_script.most_common()]
    others = [c for c in counts if not c.isalpha() or script_of(c) not in scripts[1:]]
    return {"scripts": scripts, "stray_letters": word.translate(dict.fromkeys(map(ord, others)))}


def _lost_rows(lost: Histogram, top: int) -> list[Row]:
    order = np.argsort(-lost.counts, kind="stable")[:top]
    return [
        {"character": chr(code), "code_point": f"U+{code:04X}", "name": unicodedata.name(chr(code), None)}
        | {"script": script_of(chr(code)), "count": count}
        for code, count in zip(lost.keys[order].tolist(), lost.counts[order].tolist(), strict=True)
    ]


def _legend(rows: Sequence[Row]) -> list[str]:
    return legend(piece for row in rows for piece in first_pieces(row["pieces"], _LONGEST_CELL))


def _spelled_start(row: Row) -> str:
    """Spell just enough of a word to overflow its cell."""
    return spell(first_pieces(row["pieces"], _LONGEST_CELL + 1))


def _abridged(column: Column) -> Column:
    """Shorten a column's long cells: a run of base64 is a word too. JSON and CSV keep the whole word."""

    def cell(row: Row) -> str:
        text = column.cell(row)
        return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"

    return label(column.heading, cell)


def _costliest_view(rows: Sequence[Row], corpus: str, caveats: Sequence[str]) -> View:
    columns = [
        _abridged(label("word", "word")),
        _COUNT,
        Column("tokens each", "tokens_per_word", ".1f"),
        Column("extra", "extra_tokens", ","),
        share("share", "extra_share"),
        _abridged(label("pieces", _spelled_start)),
    ]
    note = "Extra: tokens beyond one for each use. Share: of all the text's tokens. Pieces: the most frequent split."
    return View(f"Costliest words in {corpus}", columns, rows, [note, *_legend(rows), *caveats], LANGUAGE_AND_TOKENIZER)


def _mixed_view(rows: Sequence[Row], corpus: str) -> View:
    strays = label("stray letters", lambda row: f"{row['stray_letters']} ({', '.join(row['scripts'][1:])})")
    columns = [_abridged(label("word", "word")), _COUNT, _abridged(strays), _abridged(label("pieces", _spelled_start))]
    return View(f"Commonest mixed-script words in {corpus}", columns, rows, _legend(rows), LANGUAGE_AND_TOKENIZER)


def _lost_view(rows: Sequence[Row], corpus: str) -> View:
    character = label("char", lambda row: spell_text(row["character"]))
    columns = [character, _COUNT, label("code", "code_point"), label("name", "name")]
    return View(f"Commonest lost characters in {corpus}", columns, rows, group=LANGUAGE_AND_TOKENIZER)
