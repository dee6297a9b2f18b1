"""The page as one HTML file."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tokstat.analyses.layout import percent
from tokstat.languages import language_name
from tokstat.page.panels import Panel, Sentence
from tokstat.page.quotes import attributes, cut
from tokstat.page.standings import headline, standings
from tokstat.render.formats import signature_line
from tokstat.render.scales import FIRST_DARK, RAMP, scale_of
from tokstat.render.text import printable
from tokstat.result import UNKNOWN, Result, label

SHOWN_UP_TO = 6
"""Languages. With more, the reader chooses one at a time."""


@dataclass(frozen=True)
class Page:
    title: str | None
    comparison: Result
    scripts: Result
    panels: Sequence[Panel]
    baseline_sentence: Sentence | None


def _title(panels: Sequence[Panel]) -> str:
    *others, last = ["this text" if panel.language == "und" else panel.name for panel in panels]
    if len(panels) > 4:
        return f"What {len(panels)} languages cost in tokens"
    return f"What {', '.join(others)} and {last} cost in tokens" if others else f"What {last} costs in tokens"


def _plain(value: Any) -> Any:
    """Autoescaping stops markup, and this stops the controls that would reorder the text around them."""
    return printable(value) if type(value) is str else value


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / name).read_text("utf-8"))


def to_document(page: Page) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_plain,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "cut": cut,
        "percent": percent,
        "language_name": language_name,
        "figure": lambda value, spec=".2f": UNKNOWN if value is None else format(value, spec),
    }
    environment.globals["attributes"] = attributes
    result, script, many = page.comparison, _asset("page.js"), len(page.panels) > SHOWN_UP_TO
    names = {panel.language: panel.name for panel in page.panels}
    view = result.views[0]
    document = environment.get_template("page.html").render(
        title=page.title or _title(page.panels),
        headline=headline(result),
        result=result,
        scale=scale_of(result),
        many=many,
        panels=sorted(page.panels, key=lambda panel: panel.name.casefold()) if many else page.panels,
        standings=standings(result),
        table=replace(view, columns=[label("language", lambda row: names[row["language"]]), *view.columns]),
        yardstick=page.scripts.signature,
        translation=page.baseline_sentence if result.signature["baseline"] else None,
        signature=signature_line(result.signature),
        ramp=RAMP,
        first_dark=FIRST_DARK,
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    # The templates' indentation would be a tenth of a large page. No text of the user's holds a line break.
    head, body = document.split("</style>")
    markup, tail = body.split("<script>")
    return f"{head}</style>{chr(10).join(map(str.lstrip, markup.split(chr(10))))}<script>{tail}\n"
