"""`show`, `words` and `vocab`."""

import sys
from typing import Annotated, Literal

from typer import Argument, Option

from tokstat.cli import options as o
from tokstat.cli.output import check_output, emit, is_printed, printing
from tokstat.errors import TokstatError


def _read_standard_input(encoding: str | None) -> str:
    """Without a byte-order mark or the line end that `echo` and editors add."""
    from tokstat.commands.show import MAX_CHARACTERS

    if sys.stdin is None or sys.stdin.isatty():
        raise TokstatError("there is no text to show. Give it in quotes, or on standard input.")
    try:
        with open(sys.stdin.fileno(), encoding=encoding or "utf-8", closefd=False) as file:
            return file.read(MAX_CHARACTERS + 3).removeprefix("\ufeff").removesuffix("\n")
    except UnicodeError:
        raise TokstatError(
            f"standard input is not {encoding or 'UTF-8'}. Name its encoding, as in --encoding cp1251 or utf-16."
        ) from None
    except LookupError:
        raise TokstatError(f"--encoding {encoding} is not an encoding. Use a name such as cp1251 or utf-16.") from None


def show(
    text: Annotated[list[str] | None, Argument(metavar="TEXT", help="Standard input if left out, or '-'.")] = None,
    tokenizers: o.Tokenizers = None,
    format: o.Format = None,
    output: o.OutputFile = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Standard input's encoding, if not UTF-8.")] = None,
    normalize: o.Normalize = None,
    pattern: o.Pattern = None,
) -> None:
    """How is this text cut into tokens?

    A text that begins with a dash goes last, after --.
    """
    from tokstat.commands.show import show
    from tokstat.render.pieces import print_pieces

    check_output(output, format, tokenizers)
    typed = " ".join(text) if text and text != ["-"] else _read_standard_input(encoding)
    result = show(typed, tokenizers, pattern=pattern, normalize=normalize)
    if not is_printed(output) or format not in (None, "table"):
        return emit(result, format, output)
    with printing():
        print_pieces(result, sys.stdout)
    if result.failures:
        raise TokstatError("\n".join(result.failures))


def words(
    lang: o.Lang = None,
    tokenizers: o.Tokenizers = None,
    corpus: o.Corpus = None,
    top: Annotated[int, Option(min=1, metavar="N", help="The length of each list.")] = 10,
    only: Annotated[
        Literal["costliest", "mixed", "lost"] | None, Option(help="Give this list alone. CSV holds one list.")
    ] = None,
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
    """Which words waste the most tokens?

    Also lists the words that mix scripts, and the characters that are lost.
    """
    from tokstat.commands import words as costly_words

    reading = o.reading(locals())
    check_output(output, format, corpus, tokenizers)
    result = costly_words.words(
        lang,
        tokenizers,
        corpus,
        top=top,
        only=only,
        words=words,
        pattern=pattern,
        engine=engine,
        cluster=cluster,
        **reading,
    )
    emit(result, format, output)


def vocab(
    tokenizers: o.Tokenizers = None,
    lang: o.Lang = None,
    corpus: o.Corpus = None,
    only: Annotated[
        Literal["sizes", "scripts", "overlap", "usage", "divergence", "unreachable", "whole-word"] | None,
        Option(help="Give this table alone, in full. CSV holds one table."),
    ] = None,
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
    """What does each vocabulary hold?

    With --lang or --corpus, also how much of it the text uses, and how far apart its languages are.
    """
    from tokstat.commands.vocab import vocab

    reading = o.reading(locals())
    check_output(output, format, corpus, tokenizers)
    result = vocab(lang, tokenizers, corpus, only=only, pattern=pattern, engine=engine, cluster=cluster, **reading)
    emit(result, format, output)
