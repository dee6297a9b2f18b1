"""`report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tokstat.cli import options as o
from tokstat.cli.output import check_output
from tokstat.errors import TokstatError
from tokstat.render.text import printable


def report(
    lang: o.Lang = None,
    tokenizers: o.Tokenizers = None,
    corpus: o.Corpus = None,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The page to write.")] = Path("report.html"),
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
    no_quotes: Annotated[
        bool, Option("--no-quotes", help="Put no sentence or word of the corpus on the page.")
    ] = False,
    baseline: o.Baseline = None,
    words: o.Words = "unicode",
    parallel: o.Parallel = False,
    column: o.Column = None,
    lang_column: o.LangColumn = None,
    encoding: o.Encoding = None,
    normalize: o.Normalize = None,
    limit: o.Limit = None,
    sample: o.Sample = None,
    seed: o.Seed = 0,
    pattern: o.Pattern = None,
    engine: o.Engine = "auto",
    cluster: o.Cluster = None,
) -> None:
    """Costs and their causes, on one web page to send.

    The page needs no network. It quotes a sentence and a few words of each language, unless --no-quotes is given.
    """
    from tokstat.page.reporting import report
    from tokstat.page.standings import headline

    check_output(output, "html")
    result = report(
        lang,
        tokenizers,
        corpus,
        output=output,
        title=title,
        quotes=not no_quotes,
        baseline=baseline,
        words=words,
        pattern=pattern,
        engine=engine,
        cluster=cluster,
        **o.reading(locals()),
    )
    print(printable(headline(result)), printable(f"Wrote {output}."), sep="\n")
    if result.failures:
        raise TokstatError("\n".join(result.failures))
