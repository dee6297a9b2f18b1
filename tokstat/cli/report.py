"""`report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tokstat.cli import options as o
from tokstat.cli.output import check_output, printing
from tokstat.errors import TokstatError
from tokstat.escapes import printable


def report(
    lang: o.Lang = None,
    tokenizers: o.Tokenizers = None,
    corpus: o.Corpus = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The page to write; report.html by default.")
    ] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
    no_quotes: Annotated[
        bool, Option("--no-quotes", help="Put no sentence or word of the corpus on the page.")
    ] = False,
    quote_sentences: Annotated[
        bool, Option("--quote-sentences", help="Also show a sentence of each language of your own corpus.")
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

    The page needs no network. Of your own corpus it quotes only a few short, common words.
    """
    from tokstat.commands.report import DEFAULT_PAGE, report
    from tokstat.render.page.standings import headline

    check_output(output or DEFAULT_PAGE, "html", corpus, tokenizers)
    result = report(
        lang,
        tokenizers,
        corpus,
        output=output,
        title=title,
        quotes=not no_quotes,
        quote_sentences=quote_sentences,
        baseline=baseline,
        words=words,
        pattern=pattern,
        engine=engine,
        cluster=cluster,
        **o.reading(locals()),
    )
    with printing():
        print(printable(headline(result)), printable(f"Wrote {output or DEFAULT_PAGE}."), sep="\n")
    if result.failures:
        raise TokstatError("\n".join(result.failures))
