"""How many tokens the same text takes under a model's old tokenizer and under its new one."""

from collections.abc import Sequence

from tokstat.corpus.named import Named
from tokstat.extend.neighbours import ENGLISH, on_flores_or_sample
from tokstat.languages import language_name, matches
from tokstat.measure.metrics import Row
from tokstat.render.views import FEW_LANGUAGES, Column, View, label
from tokstat.tokenizer.base import Tokenizer

SEGMENTS = 200


def count_tokens(languages: Sequence[str], before: Tokenizer, after: Tokenizer) -> list[Row]:
    """Count in English and in the first few of `languages` that FLORES has, or else the sample."""
    return on_flores_or_sample(lambda corpus: _count(corpus, languages, before, after))


def _count(corpus: Named, languages: Sequence[str], before: Tokenizer, after: Tokenizer) -> list[Row]:
    rows = []
    found = [code for language in languages for code in matches(language, corpus.languages)][:FEW_LANGUAGES]
    codes = list(dict.fromkeys([*found, ENGLISH]))
    for code, texts in zip(codes, corpus.spread(codes, SEGMENTS), strict=True):
        row: Row = {"language": code, "corpus": corpus.title, "segments": len(texts)}
        for name, tokenizer in (("before", before), ("after", after)):
            ids = tokenizer.ids(texts).flat
            row |= {f"tokens_{name}": len(ids), f"unk_{name}": int((ids == tokenizer.vocabulary.unk_id).sum())}
        rows.append(row)
    return rows


def token_view(rows: Sequence[Row]) -> View:
    columns = [
        label("Language", lambda row: language_name(row["language"])),
        Column("Tokens before", "tokens_before", ","),
        Column("After", "tokens_after", ","),
        Column("Change", lambda row: f"{row['tokens_after'] / max(1, row['tokens_before']) - 1:+.1%}"),
    ]
    notes = []
    if any(row["unk_before"] or row["unk_after"] for row in rows):
        columns += [Column("UNK before", "unk_before", ","), Column("UNK after", "unk_after", ",")]
        notes.append("An UNK token stands for lost text, so a count with many of them is too low.")
    return View(f"Tokens in {rows[0]['segments']:,} segments of {rows[0]['corpus']}", columns, rows, notes)
