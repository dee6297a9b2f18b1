"""Figures as SVG, PNG or PDF. Each is a Vega-Lite specification; the renderer is imported only to draw one."""

import math
from collections.abc import Sequence
from pathlib import Path
from textwrap import wrap
from typing import Any

from tokstat.errors import TokstatError
from tokstat.escapes import printable
from tokstat.files import write_file
from tokstat.measure.metrics import Row
from tokstat.measure.ranking import cheapest
from tokstat.render.names import without_folders
from tokstat.render.notes import lossy_notes, premium_caveat, spoken_names, withheld_notes, word_notes
from tokstat.render.scales import FIRST_DARK, RAMP, Scale, scale_of
from tokstat.render.views import UNKNOWN, ResultData

Spec = dict[str, Any]

_EXTENSIONS = (".svg", ".png", ".pdf")
_BARS_UP_TO = 6
"""Languages. More go in a heat map."""
_HEAT_ROWS, _HEAT_COLUMNS = 52, 4
_INK, _MUTED, _RULE, _BAR, _LOSSY = "#1d2228", "#59626d", "#e3e6ea", "#5b9bd0", "#d3d7dc"
_WEIGHT = {"expr": "datum.cheapest ? 'bold' : 'normal'"}
_STYLE = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "padding": 16,
    "view": {"stroke": None},
    "text": {"color": _INK, "fontSize": 11},
    "axis": {"labelColor": _INK, "labelFontSize": 11, "labelLimit": 0, "titleColor": _MUTED, "gridColor": _RULE}
    | {"titleFontWeight": "normal", "domain": False, "ticks": False, "labelPadding": 6},
    "legend": {"orient": "top", "title": None, "symbolType": "square", "symbolSize": 160, "labelFontSize": 11},
    "title": {"anchor": "start", "color": _INK, "fontSize": 12, "subtitleColor": _MUTED, "subtitleLineHeight": 16},
}


def check_plot(path: Path) -> None:
    """Refuse, before the work, a file name that implies no picture format."""
    if path.suffix.lower() not in _EXTENSIONS:
        raise TokstatError(f"{path}: its extension implies no picture format. Use {', '.join(_EXTENSIONS)}.")


def save_comparison(result: ResultData, path: Path) -> None:
    """Draw `compare`'s premiums, or its fertility where it has none: bars for a few languages, else a heat map."""
    scale = scale_of(result)
    languages = list(dict.fromkeys(row["language"] for row in result.rows))
    shown = without_folders(row["tokenizer"] for row in result.rows)
    best = cheapest(result.rows) if len(shown) > 1 else set()
    rows = [
        row | {"tokenizer": shown[row["tokenizer"]], "cheapest": (row["language"], row["tokenizer"]) in best}
        for row in result.rows
    ]
    notes = [f"Measured on {result.details['corpus_title']} by tokstat {result.signature['tokstat']}."]
    if len(languages) <= _BARS_UP_TO:
        chart = _bars(rows, languages, scale)
        if scale.field == "premium" and any(row["premium_low"] is not None for row in rows):
            notes.append("Whiskers are 95% intervals.")
    else:
        chart = _heat_map(rows, languages, scale)
    if best:
        notes.append("Bold: the cheapest tokenizer for that language.")
    if best and scale.field == "premium":
        notes.append(premium_caveat(result.signature["baseline"]))
    if scale.field != "premium" and len(languages) > 1:
        notes.append("Compare within a language only: languages pack different amounts into a word or a character.")
    notes += lossy_notes(rows) + (word_notes(rows) if scale.field == "tokens_per_word" else [])
    notes += withheld_notes(result, shown)
    _save(chart, path, scale.meaning, notes)


def save_curve(points: Sequence[tuple[int, float]], path: Path, title: str, notes: Sequence[str] = ()) -> None:
    """Draw tokens per word against the number of tokens added."""
    values = [{"added": added, "fertility": fertility} for added, fertility in sorted(points)]
    ends = [point | {"label": f"{point['fertility']:.2f}"} for point in values[:1] + values[1:][-1:]]
    chart = {
        "width": 480,
        "height": 280,
        "data": {"values": values},
        "encoding": {
            "x": _number("added", title="Tokens added", axis={"format": ",d", "tickCount": 7, "tickMinStep": 1}),
            "y": _number("fertility", title="Tokens per word", axis={"tickCount": 6}),
        },
        "layer": [
            {"mark": {"type": "line", "color": _BAR, "point": {"color": _BAR, "opacity": 1}}},
            {
                "data": {"values": ends},
                "mark": {"type": "text", "align": "left", "dx": 7, "dy": -7},
                "encoding": {"text": {"field": "label"}},
            },
        ],
    }
    _save(chart, path, title, list(notes))


def _number(field: str, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", **more}


def _category(field: str, **more: Any) -> Spec:
    """In the order of the data."""
    return {"field": field, "type": "nominal", "sort": None, "title": None, **more}


def _mark(row: Row, scale: Scale) -> Spec:
    """What bars and cells both need of a row."""
    value = row[scale.field]
    label = UNKNOWN if value is None else f"{value:.2f}"
    label += "†" if row["lossy"] else ""
    return {"tokenizer": printable(row["tokenizer"]), "value": value, "label": label, "cheapest": row["cheapest"]}


def _bars(rows: Sequence[Row], languages: Sequence[str], scale: Scale) -> Spec:
    def bar(row: Row) -> Spec:
        low, high = (row["premium_low"], row["premium_high"]) if scale.field == "premium" else (None, None)
        end = max(high or 0, row[scale.field] or 0)
        return _mark(row, scale) | {"low": low, "high": high, "end": end, "fill": _LOSSY if row["lossy"] else _BAR}

    names = spoken_names(languages)
    across = {"scale": {"domain": [0, 1.15 * max(bar(row)["end"] for row in rows) or 1]}, "title": None}
    fill = {"field": "fill", "scale": None}
    layers: list[Spec] = [
        {"mark": "bar", "encoding": {"x": _number("value", axis={"tickCount": 5}, **across), "color": fill}},
        {"mark": {"type": "rule", "color": _INK}, "encoding": {"x": _number("low"), "x2": {"field": "high"}}},
        {
            "mark": {"type": "text", "align": "left", "dx": 5, "fontWeight": _WEIGHT},
            "encoding": {"x": _number("end"), "text": {"field": "label"}},
        },
    ]
    if scale.field == "premium":
        parity = {"type": "rule", "color": _MUTED, "strokeDash": [3, 3]}
        layers.append({"data": {"values": [{}]}, "mark": parity, "encoding": {"x": {"datum": 1}, "y": None}})
    panels = [
        {
            "title": names[language][0].upper() + names[language][1:],
            "width": 420 if len(languages) <= 3 else 300,
            "height": {"step": 21},
            "data": {"values": [bar(row) for row in rows if row["language"] == language]},
            "encoding": {"y": _category("tokenizer", scale={"paddingInner": 0.25})},
            "layer": layers,
        }
        for language in languages
    ]
    return {"concat": panels, "columns": 1 if len(languages) <= 3 else 2, "spacing": 24}


def _heat_map(rows: Sequence[Row], languages: Sequence[str], scale: Scale) -> Spec:
    """Languages by name, in as many columns as keep the figure near the shape of a page."""

    def cell(row: Row) -> Spec:
        step = None if row["lossy"] or row[scale.field] is None else scale.step(row[scale.field])
        return _mark(row, scale) | {
            "language": names[row["language"]],
            "range": "not ranked" if step is None else scale.ranges[step],
            "ink": "white" if (step or 0) >= FIRST_DARK else _INK,
        }

    names = spoken_names(languages)
    cells = sorted(map(cell, rows), key=lambda cell: cell["language"].casefold())
    columns = min(math.ceil(len(languages) / _HEAT_ROWS), _HEAT_COLUMNS)
    size = math.ceil(len(languages) / columns) * (len(rows) // len(languages))
    slanted = columns > 1 or any(len(row["tokenizer"]) > 8 for row in rows)
    colours = dict(zip(scale.ranges, RAMP, strict=True))
    colours |= {"not ranked": _LOSSY} if any(cell["range"] == "not ranked" for cell in cells) else {}
    fill = _category("range", scale={"domain": list(colours), "range": list(colours.values())})
    panels = [
        {
            "width": {"step": 44 if slanted else 54},
            "height": {"step": 18},
            "data": {"values": cells[start : start + size]},
            "encoding": {
                "x": _category("tokenizer", axis={"orient": "top", "labelAngle": -35 if slanted else 0}),
                "y": _category("language"),
            },
            "layer": [
                {"mark": {"type": "rect", "stroke": "white"}, "encoding": {"fill": fill}},
                {
                    "mark": {"type": "text", "fontWeight": _WEIGHT},
                    "encoding": {"text": {"field": "label"}, "color": {"field": "ink", "scale": None}},
                },
            ],
        }
        for start in range(0, len(cells), size)
    ]
    return {"hconcat": panels}


def _save(chart: Spec, path: Path, title: str, notes: Sequence[str]) -> None:
    check_plot(path)
    import vl_convert

    heading = {"text": wrap(printable(title), 70), "fontSize": 15, "offset": 14}
    heading |= {"subtitle": [line for note in notes for line in wrap(printable(note), 100)]} if notes else {}
    spec = chart | {"title": heading, "config": _STYLE}
    match path.suffix.lower():
        case ".svg":
            write_file(path, vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).encode())
        case ".png":
            write_file(path, vl_convert.vegalite_to_png(spec, scale=2, allowed_base_urls=[]))
        case _:
            write_file(path, vl_convert.vegalite_to_pdf(spec, allowed_base_urls=[]))
