"""Renders a result as a text table, JSON, CSV, Markdown, LaTeX or HTML."""

import csv
import io
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tokstat.errors import TokstatError
from tokstat.escapes import encodable, markdown, printable, spreadsheet
from tokstat.render.views import Best, Column, ResultData, View, signature_line

_EXTENSIONS = {
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".markdown": "markdown",
    ".tex": "latex",
    ".txt": "table",
}


def format_of(path: Path) -> str:
    """Return the format that a file's extension implies."""
    if format := _EXTENSIONS.get(path.suffix.lower()):
        return format
    raise TokstatError(f"{path}: its extension implies no format. Use {', '.join(_EXTENSIONS)}, or add --format.")


def to_json(result: ResultData) -> str:
    document = {"signature": result.signature, "results": result.rows, **result.details}
    if result.failures:
        document["failures"] = result.failures
    text = json.dumps(encodable(document), ensure_ascii=False, indent=2, allow_nan=False)
    # JSON escapes the C0 controls, but a terminal obeys the C1 controls too.
    return re.sub("[\x7f-\x9f]", lambda control: f"\\u{ord(control[0]):04x}", text) + "\n"


def to_csv(result: ResultData) -> str:
    """Write a header and one line for each row. The signature is left out, since it would break CSV readers."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return spreadsheet(printable(value, keep_newlines=True))
        return json.dumps(value, ensure_ascii=False) if isinstance(value, bool | list | tuple | dict) else value

    rows = result.wide_rows or result.rows
    keys = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(cell, keys))
    writer.writerows([cell(row.get(key)) for key in keys] for row in encodable(rows))
    return text.getvalue()


def _grid(view: View, escape: Callable[[str], str], bold: str) -> tuple[list[Column], list[str], list[list[str]]]:
    """Return the columns, headings and cells of a view. Its group becomes the first column."""

    def cell(text: str) -> str:
        return bold.format(escape(text)) if isinstance(text, Best) else escape(text)

    columns = [view.group, *view.columns] if view.group else list(view.columns)
    headings = [escape(column.heading) for column in columns]
    return columns, headings, [[cell(column.cell(row)) for column in columns] for row in view.rows]


def markdown_table(view: View) -> str:
    """Write a view with its title and its notes."""
    columns, headings, cells = _grid(view, markdown, "**{}**")
    rule = ["--:" if column.numeric else ":--" for column in columns]
    table = "\n".join(f"| {' | '.join(line)} |" for line in (headings, rule, *cells))
    return "\n\n".join([f"**{markdown(view.title)}**", table, *map(markdown, view.all_notes("Bold:"))])


def to_markdown(result: ResultData) -> str:
    closing = map(markdown, [*result.summary, signature_line(result.signature)])
    return "\n\n".join([*map(markdown_table, result.views), *closing]) + "\n"


def to_html(result: ResultData) -> str:
    """Write an HTML fragment for notebooks. Its classes stop MathJax from reading a `$` in a token as maths."""
    import html

    def escape(text: str) -> str:
        return html.escape(printable(text))

    parts = []
    for view in result.views:
        columns, headings, cells = _grid(view, escape, "<b>{}</b>")
        styles = [f'dir="auto" style="text-align:{"right" if column.numeric else "left"}"' for column in columns]
        lines = [
            "<tr>"
            + "".join(f"<{tag} {style}>{cell}</{tag}>" for style, cell in zip(styles, line, strict=True))
            + "</tr>"
            for tag, line in (("th", headings), *(("td", line) for line in cells))
        ]
        parts.append(f"<table><caption>{escape(view.title)}</caption>{''.join(lines)}</table>")
        parts += [f"<p>{escape(note)}</p>" for note in view.all_notes("Bold:")]
    parts += [f"<p>{escape(text)}</p>" for text in result.summary]
    parts.append(f"<p><small>{escape(signature_line(result.signature))}</small></p>")
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def to_table(result: ResultData) -> str:
    from tokstat.render.terminal import print_result  # only this format needs rich

    text = io.StringIO()
    print_result(result, text)
    return text.getvalue()


def to_latex(result: ResultData) -> str:
    from tokstat.render import latex

    return latex.to_latex(result)


_RENDERERS = {"table": to_table, "json": to_json, "csv": to_csv, "markdown": to_markdown, "latex": to_latex}


def render(result: ResultData, format: str) -> str:
    if format not in _RENDERERS:
        raise TokstatError(f"unknown format {format!r}. Use {', '.join(_RENDERERS)}.")
    return _RENDERERS[format](result)
