"""What the page shows of one language: its bars, its sentence and its costliest words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tokstat.characters import COMMON
from tokstat.measure.metrics import Row
from tokstat.measure.pieces import piece_rows, tokenized
from tokstat.render.page.quotes import shorten
from tokstat.render.page.standings import group
from tokstat.tokenizer.base import Tokenizer

MOST_SCRIPTS = 4
LEAST_SHARE = 0.005
"""Of a language's characters. Below it a script is a few stray names."""


@dataclass(frozen=True)
class Sentence:
    language: str
    text: str
    shortened: bool
    pieces: Mapping[str, list[Row]]
    """By tokenizer."""

    def tokens(self, tokenizer: str) -> int:
        return sum(piece["tokens"] for piece in self.pieces[tokenizer])


@dataclass(frozen=True)
class Script:
    name: str
    share: float
    rows: Sequence[Row]


@dataclass(frozen=True)
class Panel:
    language: str
    name: str
    verdict: str
    cheapest: Sequence[str]
    """Several where they tie."""
    rows: Sequence[Row]
    scripts: Sequence[Script]
    sentence: Sentence | None
    translation: Sentence | None
    """The same sentence in the baseline language."""
    words: Mapping[str, Sequence[Row]]
    """By tokenizer."""


def sentence(language: str, segment: str, tokenizers: Sequence[Tokenizer]) -> Sentence:
    text = shorten(segment)
    pieces = {tokenizer.name: piece_rows(tokenized(tokenizer, [text])[0]) for tokenizer in tokenizers}
    return Sentence(language, text, text != segment, pieces)


def main_scripts(rows: Sequence[Row], characters: int) -> list[Script]:
    """From one language's `scripts` rows, which come commonest first. A share is of the characters in words."""
    by_script = group(rows, "script")
    in_words = characters - sum(row["characters"] for row in by_script.pop(COMMON, [])[:1])
    scripts = [Script(name, own[0]["characters"] / in_words, own) for name, own in by_script.items()]
    return [script for script in scripts if script.share >= LEAST_SHARE][:MOST_SCRIPTS]
