"""The page as one HTML file."""

import base64
import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup

from tokstat.errors import listed
from tokstat.escapes import printable
from tokstat.languages import UNKNOWN_LANGUAGE, language_name
from tokstat.measure.common_words import LEAST_USES, LONGEST_WORD
from tokstat.render.formats import signature_line
from tokstat.render.notes import premium_caveat
from tokstat.render.page.panels import Panel
from tokstat.render.page.quotes import attributes, cut
from tokstat.render.page.standings import FEW, headline, standings
from tokstat.render.scales import FIRST_DARK, RAMP, scale_of
from tokstat.render.views import UNKNOWN, ResultData, label, percent

_LONGEST_LIST = 50


@dataclass(frozen=True)
class Page:
    title: str | None
    comparison: ResultData
    scripts: ResultData
    panels: Sequence[Panel]
    failed: Sequence[str]
    """The tokenizers that did not load."""
    only_common_words: bool


def _title(panels: Sequence[Panel]) -> str:
    names = listed(["this text" if panel.language == UNKNOWN_LANGUAGE else panel.name for panel in panels])
    if len(panels) == 1:
        return f"What {names} costs in tokens"
    return f"What {names if len(names) <= _LONGEST_LIST else f'{len(panels)} languages'} cost in tokens"


def _plain(value: Any) -> Any:
    """Autoescaping stops markup, and this stops the controls that would reorder the text around them."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _asset(name: str) -> str:
    return (files("tokstat.render.page") / "templates" / name).read_text("utf-8")


def _template(name: str) -> str:
    """Without its indentation, which would be a tenth of a large page."""
    return re.sub(r"(?m)^ +", "", _asset(name))


def is_report(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return b'<meta name="generator" content="tokstat ' in file.read(1000)
    return False


def to_document(page: Page) -> str:
    environment = Environment(
        loader=FunctionLoader(_template),
        autoescape=True,
        finalize=_plain,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "cut": cut,
        "percent": percent,
        "premium_caveat": premium_caveat,
        "language_name": language_name,
        "figure": lambda value, spec=".2f": UNKNOWN if value is None else format(value, spec),
    }
    environment.globals["attributes"] = attributes
    result, script, many = page.comparison, _asset("page.js"), len(page.panels) > FEW
    names = {panel.language: panel.name for panel in page.panels}
    panels = sorted(page.panels, key=lambda panel: panel.name.casefold()) if many else page.panels
    columns = [label("language", lambda row: names[row["language"]]), *result.views[0].columns]
    return environment.get_template("page.html").render(
        title=page.title or _title(page.panels),
        headline=headline(result),
        result=result,
        scale=scale_of(result),
        many=many,
        panels=panels,
        standings=standings(result),
        table=replace(result.views[0], columns=columns, rows=[row for panel in panels for row in panel.rows]),
        yardstick={"baseline": page.scripts.signature["baseline"], "corpus": page.scripts.details["baseline_title"]},
        failed=page.failed,
        common={"uses": LEAST_USES, "length": LONGEST_WORD} if page.only_common_words else None,
        signature=signature_line(result.signature),
        ramp=RAMP,
        first_dark=FIRST_DARK,
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
