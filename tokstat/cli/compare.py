"""`compare` and `scripts`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tokstat.cli import options as o
from tokstat.cli.output import check_output, emit
from tokstat.errors import TokstatError

Metrics = Annotated[
    list[str] | None,
    Option(
        metavar="LIST",
        help="More metrics: bytes_per_token, characters_per_token, renyi_efficiency, vocabulary_utilisation, "
        "mean_token_rank, gini, or all.",
    ),
]
Context = Annotated[int | None, Option(min=1, metavar="TOKENS", help="Show what fits a context window of this size.")]
Price = Annotated[float | None, Option(metavar="AMOUNT", help="Show costs at this price for a million tokens.")]
Morphemes = Annotated[
    str | None,
    Option(metavar="[LANG=]FILE", help="Score token boundaries against a table of full_word, pt1 and rest."),
]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Also draw the result, as .svg, .png or .pdf.")]


def compare(
    lang: o.Lang = None,
    tokenizers: o.Tokenizers = None,
    corpus: o.Corpus = None,
    baseline: o.Baseline = None,
    words: o.Words = "unicode",
    metrics: Metrics = None,
    context: Context = None,
    price: Price = None,
    morphemes: Morphemes = None,
    format: o.Format = None,
    output: o.OutputFile = None,
    plot: Plot = None,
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
    """What does my language cost under each tokenizer?

    The corpus is FLORES-200 devtest unless --corpus names another.
    """
    from tokstat.commands.compare import compare
    from tokstat.measure.morphemes import split_label

    reading = o.reading(locals())
    inputs = (corpus, tokenizers, [split_label(morphemes)[1]] if morphemes else None)
    check_output(output, format, *inputs)
    if plot:
        from tokstat.render import plots

        plots.check_plot(plot)
        check_output(plot, "picture", *inputs)
        if output and output.resolve() == plot.resolve():
            raise TokstatError(f"-o and --plot both name {plot}. Give each a file of its own.")
    result = compare(
        lang,
        tokenizers,
        corpus,
        baseline=baseline,
        words=words,
        metrics=metrics,
        context=context,
        price=price,
        morphemes=morphemes,
        pattern=pattern,
        engine=engine,
        cluster=cluster,
        **reading,
    )
    try:
        emit(result, format, output)
    finally:  # the table first, so that a picture that cannot be written does not cost the count
        if plot:
            plots.save_comparison(result, plot)


def scripts(
    lang: o.Lang = None,
    tokenizers: o.Tokenizers = None,
    corpus: o.Corpus = None,
    baseline: o.Baseline = None,
    words: o.Words = "unicode",
    format: o.Format = None,
    output: o.OutputFile = None,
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
    """Which writing systems in this text are oversegmented?"""
    from tokstat.commands.scripts import scripts

    reading = o.reading(locals())
    check_output(output, format, corpus, tokenizers)
    result = scripts(
        lang,
        tokenizers,
        corpus,
        baseline=baseline,
        words=words,
        pattern=pattern,
        engine=engine,
        cluster=cluster,
        **reading,
    )
    emit(result, format, output)
