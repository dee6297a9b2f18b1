"""`compare` and `scripts`."""

from tokstat.cli import options as o
from tokstat.cli.output import check_output, emit


def compare(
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
    """What does my language cost under each tokenizer?

    The corpus is FLORES-200 devtest unless --corpus names another.
    """
    from tokstat.analyses.comparison import compare

    reading = o.reading(locals())
    check_output(output, format, corpus, tokenizers)
    result = compare(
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
    from tokstat.analyses.writing_systems import scripts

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
