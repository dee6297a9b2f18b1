"""Shows tokenized text: as plain text in a table's cell, or in colour in a terminal."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from typing import IO

from rich.console import Console
from rich.text import Text

from tokstat.escapes import printable
from tokstat.lists import counted
from tokstat.measure.encoding import Piece
from tokstat.render.terminal import print_result
from tokstat.render.views import ResultData, label

BAR = "│"
PIECES = label("pieces", lambda row: spell(row["pieces"]))
_WHITE_SPACE = {" ": "␣", "\n": "↵", "\t": "⇥"}
_COLOURS = ("grey3 on light_sky_blue1", "grey3 on navajo_white1", "grey3 on dark_sea_green2", "grey3 on thistle1")
_LOST_COLOUR = "bright_white on red3"


def _visible(character: str) -> str:
    if character in _WHITE_SPACE:
        return _WHITE_SPACE[character]
    return ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cf", "Zs", "Zl", "Zp") else character


def _text(piece: Piece) -> str:
    text, lost = piece["text"], set(piece["lost"])
    if not text:
        return "▁"
    parts = []
    for at, character in enumerate(text):
        opens, closes = at in lost and at - 1 not in lost, at in lost and at + 1 not in lost
        # A mark with no letter before it would sit on the bar or the bracket.
        bare = unicodedata.category(character)[0] == "M" and (at == 0 or (at in lost) != (at - 1 in lost))
        parts += ["⟦" if opens else "", "◌" if bare else "", _visible(character), "⟧" if closes else ""]
    return "".join(parts)


def _count(piece: Piece) -> str:
    return "" if piece["tokens"] == 1 else f"×{piece['tokens']}"


def _is_gap(piece: Piece) -> bool:
    """Return whether a piece is white space that no token covers."""
    return bool(piece["tokens"] == 0 and piece["text"].isspace())


def spell(pieces: Iterable[Piece]) -> str:
    """Write pieces as plain text, such as `␣при│ві│ї×2│⟦ā⟧`. `legend` explains the signs."""
    return BAR.join(" " if _is_gap(piece) else _text(piece) + _count(piece) for piece in pieces).replace("│ │", " ")


def first_pieces(pieces: Iterable[Piece], characters: int) -> Iterator[Piece]:
    """Yield the pieces of the first `characters` characters. The last may be only the start of a piece."""
    for piece in pieces:
        if characters <= 0:
            return
        lost = [at for at in piece["lost"] if at < characters]
        yield Piece(text=piece["text"][:characters], tokens=piece["tokens"], lost=lost)
        characters -= len(piece["text"])


def spell_text(text: str) -> str:
    """Write one token or character with its white space and unattached marks made visible."""
    return _text(Piece(text=text, tokens=1, lost=[]))


def legend(pieces: Iterable[Piece]) -> list[str]:
    """Return a note that explains the signs that these pieces use, if any."""
    shown = [piece for piece in pieces if not _is_gap(piece)]
    characters = {character for piece in shown for character in piece["text"]}
    signs = {
        "␣ a space": " " in characters,
        "↵ a line break": "\n" in characters,
        "⇥ a tab": "\t" in characters,
        "▁ a space that the tokenizer puts in": any(not piece["text"] for piece in shown),
        "×N characters split over N tokens": any(piece["tokens"] > 1 for piece in shown),
        "×0 no token of its own": any(piece["tokens"] == 0 for piece in shown),
        "⟦ ⟧ lost characters": any(piece["lost"] for piece in shown),
    }
    return [f"Key: {'; '.join(needed)}."] if (needed := [sign for sign, used in signs.items() if used]) else []


def _lines(pieces: Sequence[Piece], width: int) -> Iterator[Text]:
    """Yield coloured lines that break between pieces. The bars are kept, so that a plain-text copy is readable."""
    line, colours, after_token = Text(), cycle(_COLOURS), False
    for piece in pieces:
        if _is_gap(piece):
            line.append(" " if line else "")
        else:
            colour = _LOST_COLOUR if piece["lost"] else next(colours)
            cell = Text.assemble((printable(_text(piece)), colour), (_count(piece), "bold"))
            if after_token:
                line.append(BAR, "dim")
            if line and line.cell_len + cell.cell_len >= width:
                yield line
                line = Text()
            line.append(cell)
        after_token = not _is_gap(piece) and "\n" not in piece["text"]
        if "\n" in piece["text"]:
            yield line
            line = Text()
    if line:
        yield line


def print_pieces(result: ResultData, file: IO[str]) -> None:
    """Print the result of `show`, one tokenizer under another."""
    console = Console(file=file, highlight=False, force_jupyter=False)
    for row in result.rows:
        counts = [counted(row["tokens"], "token"), counted(row["characters"], "character")]
        if row["lost_characters"]:
            counts.append(f"{row['lost_characters']:,} lost")
        console.print(Text.assemble((printable(row["tokenizer"]), "bold"), f": {', '.join(counts)}"))
        for line in _lines(row["pieces"], console.width):
            console.print(line, overflow="fold")
        console.print()
    print_result(ResultData([], result.signature, summary=result.views[0].notes), file)
