"""Escapes that keep a user's text text, wherever it is shown."""

import re

# Controls, line separators, direction overrides and surrogates: what could move a terminal's cursor or reorder a row.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&$_#]")
_LATEX = str.maketrans(
    {special: "\\" + special for special in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After a row's end, a bare bracket or star would be read as an argument.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "–": "--",
        "×": r"$\times$",
        "†": r"\dag{}",
    }
)


def printable(text: str, keep_newlines: bool = False) -> str:
    r"""Spell out what a terminal would obey: ESC becomes `\x1b`."""
    return _UNPRINTABLE.sub(lambda found: "\n" if keep_newlines and found[0] == "\n" else ascii(found[0])[1:-1], text)


def markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def latex(text: str) -> str:
    return printable(text).translate(_LATEX)


def spreadsheet(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return "'" + text if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else text
