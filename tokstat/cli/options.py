"""Options that mean the same in every command."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from typer import Option

if TYPE_CHECKING:
    from tokstat.corpus.options import ReadingOptions

Tokenizers = Annotated[
    list[str] | None,
    Option("--tokenizers", "-t", metavar="LIST", help="Aliases, Hub ids, folders or files, with commas between."),
]
Pattern = Annotated[
    str | None,
    Option(
        metavar="REGEX", help="Split pattern of a rank file that tokstat does not know, or an alias that shares it."
    ),
]
Lang = Annotated[
    list[str] | None,
    Option("--lang", "-l", metavar="LIST", help="Codes or English names, with commas between, or 'all'."),
]


def _as_names(values: list[str] | None) -> list[str] | None:
    """A list from Python may hold the texts themselves; a mistyped path on the command line must never pass as one."""
    from tokstat.corpus.options import CorpusName

    return list(map(CorpusName, values)) if values else None


Corpus = Annotated[
    list[str] | None,
    Option(
        "--corpus",
        "-c",
        metavar="NAME|PATH",
        callback=_as_names,
        help="flores, flores:dev, ntrex, sample (model-written), a path or LANG=PATH. Repeatable.",
    ),
]
Baseline = Annotated[str | None, Option(metavar="LANG", help="The language that premiums are against: eng by default.")]
Words = Annotated[Literal["unicode", "whitespace", "gold"], Option(help="What counts as a word; gold needs CoNLL-U.")]
Engine = Annotated[Literal["auto", "reference"], Option(help="'reference' encodes with each tokenizer's own library.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Count on the workers of this Dask scheduler.")]

Column = Annotated[str | None, Option(metavar="NAME", help="The column or field that holds the text.")]
LangColumn = Annotated[str | None, Option(metavar="NAME", help="The column or field that names each row's language.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The encoding of all the files, if not UTF-8: cp1251, shift_jis...")
]
Parallel = Annotated[bool, Option("--parallel", help="The LANG=PATH files are translations, line for line.")]
Normalize = Annotated[Literal["nfc"] | None, Option(help="Normalise the text first. By default it is taken as given.")]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="Use only the first N segments of each language.")]
Sample = Annotated[int | None, Option(min=1, metavar="N", help="Use N segments of each language, drawn with --seed.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="Seed of everything random.")]

Format = Annotated[
    Literal["table", "json", "csv", "markdown", "latex"] | None,
    Option("--format", "-f", help="The output's format: table, unless -o implies another."),
]
OutputFile = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write the result to this file.")]
OutputFolder = Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="The folder to write.")]
Force = Annotated[bool, Option("--force", help="Replace the files that tokstat wrote in the output folder.")]


def reading(arguments: Mapping[str, Any]) -> "ReadingOptions":
    """The options among a command's `locals()` that say how its corpus is read."""
    from tokstat.corpus.options import ReadingOptions

    return cast(ReadingOptions, {name: arguments[name] for name in ReadingOptions.__annotations__ if name in arguments})
