"""`extend`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from tokstat.cli import options as o
from tokstat.cli.output import emit


def extend(
    *,
    base: Annotated[str | None, Option(metavar="NAME", help="The tokenizer: an alias, Hub id, folder or file.")] = None,
    corpus: o.Corpus = None,
    lang: Annotated[
        list[str] | None, Option("--lang", "-l", metavar="LIST", help="Sets the script; else the corpus's is taken.")
    ] = None,
    tokens: Annotated[int | None, Option(min=1, metavar="N", help="How many tokens to add.")] = None,
    output: o.OutputFolder,
    phrases: Annotated[bool, Option("--phrases", help="Also learn tokens that span words.")] = False,
    replace: Annotated[
        bool, Option("--replace", help="Keep the size: reuse the ids of other scripts' tokens.")
    ] = False,
    keep: Annotated[
        list[str] | None, Option(metavar="SCRIPTS", help="What --replace spares beside the target: Latin by default.")
    ] = None,
    plan: Annotated[
        Path | None, Option(metavar="FOLDER", help="Cut --tokens from this earlier extension, without learning.")
    ] = None,
    held_out: Annotated[
        list[str] | None, Option(metavar="NAME|PATH", help="Measure on this corpus, not on a part of --corpus.")
    ] = None,
    first_id: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help="The first id that the model does not use. A rank file that tokstat does not know needs it.",
        ),
    ] = None,
    budget: Annotated[float, Option(metavar="MB", help="The most text to learn from; memory follows it.")] = 100,
    words: Annotated[Literal["unicode", "whitespace"], Option(help="What counts as a word.")] = "unicode",
    format: Annotated[
        Literal["table", "json", "csv", "markdown", "latex"], Option("--format", "-f", help="The summary's format.")
    ] = "table",
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw the curve: .svg, .png or .pdf.")] = None,
    force: o.Force = False,
    column: o.Column = None,
    lang_column: o.LangColumn = None,
    encoding: o.Encoding = None,
    normalize: o.Normalize = None,
    limit: o.Limit = None,
    sample: o.Sample = None,
    seed: o.Seed = 0,
    pattern: o.Pattern = None,
    cluster: o.Cluster = None,
) -> None:
    """Give a tokenizer new tokens for my language.

    For example: tokstat extend --base gemma --corpus ukr.txt --lang ukr --tokens 8000 -o gemma-ukr
    """
    from tokstat.commands.extend import extend_tokenizer

    result = extend_tokenizer(
        base,
        corpus,
        output=output,
        tokens=tokens,
        languages=lang,
        phrases=phrases,
        replace=replace,
        keep=keep,
        plan=plan,
        first_id=first_id,
        held_out=held_out,
        budget=budget,
        words=words,
        pattern=pattern,
        cluster=cluster,
        plot=plot,
        force=force,
        **o.reading(locals()),
    )
    emit(result, format)
