"""`list` and `fetch`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tokstat.cli import options as o
from tokstat.cli.output import check_output, emit


def list_names(
    corpus: Annotated[str | None, Argument(help="A corpus whose languages to list: flores, ntrex or sample.")] = None,
    format: o.Format = None,
    output: o.OutputFile = None,
) -> None:
    """What is there by name? The tokenizers and the corpora."""
    from tokstat.commands import list as listing

    check_output(output, format)
    emit(listing.list_languages(corpus) if corpus else listing.list_names(), format, output)


def fetch(
    names: Annotated[list[str], Argument(help="Aliases, Hub ids, corpora, or 'all'.")],
    lang: o.Lang = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FOLDER", help="Also copy the files here, for TOKSTAT_MIRROR.")
    ] = None,
    format: o.Format = None,
) -> None:
    """Download tokenizers and corpora, for use without internet."""
    from tokstat.commands import fetch as named

    emit(named.fetch(names, lang, output), format)
