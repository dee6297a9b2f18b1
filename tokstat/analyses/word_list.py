"""The list that --morphemes names: its words, and the language whose rows get its score."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokstat.characters import script_of
from tokstat.corpus import read_records
from tokstat.errors import TokstatError
from tokstat.feedback import notice
from tokstat.languages import UNKNOWN_LANGUAGE, as_language, matches, scripts_of
from tokstat.measure.morphemes import GoldWords


def split_label(typed: str | Path) -> tuple[str | None, str | Path]:
    """The language and the file of LANG=FILE. A file that has such a name is only a file."""
    label, equals, path = str(typed).partition("=")
    if isinstance(typed, str) and equals and not os.path.exists(typed) and as_language(label):  # noqa: PTH110
        return label, path
    return None, typed


def _records(path: str | Path, encoding: str | None) -> list[tuple[int, dict[str, Any]]]:
    """--encoding is there for the corpus, and would garble a list in UTF-8 without an error."""
    try:
        return list(read_records(path))
    except TokstatError:
        if not encoding:
            raise
    records = list(read_records(path, encoding))
    notice(f"{path} is not UTF-8, so it is read as {encoding}, like the corpus.")
    return records


def read_word_list(typed: str | Path, encoding: str | None) -> GoldWords:
    """A table in MorphScore's layout. Rows that do not give one boundary inside their word are left out."""
    language, path = split_label(typed)
    words, skipped = [], []
    for line, record in _records(path, encoding):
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
    return GoldWords(Path(path).absolute(), words, language)


def language_of(gold: GoldWords, measured: Sequence[str]) -> str | None:
    """The one that the list is labelled with, or else the only one measured, if the list is in its script."""
    scripts = Counter(script_of(letter) for word in gold.words for letter in "".join(word) if letter.isalpha())
    script = max(scripts, key=scripts.__getitem__, default=None)
    named = matches(gold.language, measured) if gold.language else measured if len(measured) == 1 else []
    fitting = [code for code in named if code == UNKNOWN_LANGUAGE or script in scripts_of(code)]
    if len(fitting) == 1:
        return fitting[0]
    if named and not fitting:
        reason = f"its words are not in the script of {', '.join(named)}"
    elif gold.language:
        reason = f"{gold.language} is not exactly one of the languages measured"
    else:
        reason = "nothing says which language it is in (--morphemes LANG=FILE does)"
    notice(f"The score on {gold.name} has a table of its own, and is in no language's rows: {reason}.")
    return None
