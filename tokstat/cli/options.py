"""The options and sections that several commands share.

A name without dashes, such as "languages", is the library's name for the option. An option whose default depends on
the command is made by a function.
"""

from pathlib import Path
from typing import Any

import click

from tokstat.cli.parser import AtLeast, Option, OptionGroup

PATH = click.Path(path_type=Path)
POSITIVE = AtLeast(1)


def corpus_option(*names: str, **settings: Any) -> Option:
    """Make a repeatable option that names a corpus."""
    return Option(*names, multiple=True, metavar="NAME|PATH", callback=_as_corpus_names, **settings)


def _as_corpus_names(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    """Mark the values as names. The library also takes lists of texts, and a mistyped path must not pass as one."""
    if not values:
        return None
    from tokstat.corpus.options import CorpusName

    return [CorpusName(value) for value in values]


def corpus(default_text: str | None = None, required: bool = False) -> Option:
    return corpus_option(
        "--corpus",
        "-c",
        help="The text: flores, flores:dev, ntrex, sample (model-written), a path, or LANG=PATH. Repeatable.",
        default_text=default_text,
        required=required,
    )


def held_out(default_text: str) -> Option:
    return corpus_option("--held-out", help="Measure the result on this corpus. Repeatable.", default_text=default_text)


def languages(default_text: str = "all of the corpus's") -> Option:
    return Option(
        "--lang",
        "-l",
        "languages",
        multiple=True,
        metavar="LIST",
        help="Language codes or English names, separated by commas, or 'all'.",
        default_text=default_text,
    )


def words(*units: str) -> Option:
    meanings = {
        "unicode": "unicode ignores punctuation and also splits scripts without spaces",
        "whitespace": "whitespace splits at white space only",
        "gold": "gold takes the words of a CoNLL-U file",
    }
    listed = "; ".join(meanings[unit] for unit in units)
    return Option("--words", type=click.Choice(units), default="unicode", help=f"What counts as a word: {listed}.")


def budget(megabytes: int) -> Option:
    return Option(
        "--budget",
        type=float,
        default=megabytes,
        metavar="MB",
        help="The most text to learn from. More text takes more memory.",
    )


def sampling(what: str, parity: bool = False) -> Option:
    methods = "alpha:0.3, unimax[:REPEATS] or parity" if parity else "alpha:0.3 or unimax[:REPEATS]"
    help = f"How the languages share {what}: proportional, {methods}."
    return Option("--sampling", default="proportional", metavar="METHOD", help=help)


def output(help: str, metavar: str, **settings: Any) -> Option:
    return Option("--output", "-o", type=PATH, metavar=metavar, help=help, **settings)


def output_format(default_text: str = "table") -> Option:
    formats = click.Choice(["table", "json", "csv", "markdown", "latex"])
    return Option("--format", "-f", type=formats, help="The format of the result.", default_text=default_text)


TOKENIZERS = Option(
    "--tokenizers",
    "-t",
    multiple=True,
    metavar="LIST",
    help="Model names (see `tokstat list`), Hub ids, folders or files, separated by commas. LABEL=./folder gives one "
    "a name of your choice.",
    default_text="gemma3, llama4, llama3, qwen, tekken, mistral",
)
PATTERN = Option(
    "--pattern",
    metavar="REGEX",
    help="The split pattern of a tiktoken rank file, or the alias of a tokenizer with the same pattern.",
    default_text="built in, for a known file",
)
STEER = corpus_option(
    "--steer",
    help="The parallel text on which parity sampling evens out the languages' costs: flores:dev or LANG=PATH. "
    "Repeatable.",
)
HELD_OUT_LANGUAGES = Option(
    "--held-out-lang",
    "held_out_languages",
    multiple=True,
    metavar="LIST",
    help="The languages to measure in --held-out.",
    default_text="of a named corpus, those of --corpus; of your own files, all",
)
BASELINE = Option(
    "--baseline", metavar="LANG", help="The language that the others are compared with.", default_text="eng"
)
WORDS = words("unicode", "whitespace", "gold")
NORMALIZE = Option(
    "--normalize", type=click.Choice(["nfc"]), help="Normalise the text first.", default_text="use it as it is"
)
SEED = Option("--seed", type=AtLeast(0), default=0, metavar="N", help="The seed of every random choice.")
ENGINE = Option(
    "--engine",
    type=click.Choice(["auto", "reference"]),
    default="auto",
    help="auto encodes each distinct word once, where that is exact; reference encodes every segment whole.",
)
CLUSTER = Option(
    "--cluster",
    metavar="ADDRESS",
    help="Process the corpus on the workers of this Dask scheduler.",
    default_text="this machine",
)
PLOT = Option("--plot", type=PATH, metavar="FILE", help="Also draw the result, as .svg, .png or .pdf.")

INPUT = OptionGroup("Input", [languages(), TOKENIZERS, corpus("flores"), PATTERN])

# For the commands that learn from text, and have no use for --parallel.
READING_TEXT = OptionGroup(
    "Reading the corpus",
    [
        Option("--column", metavar="NAME", help="The column or field that holds the text.", default_text="detected"),
        Option(
            "--lang-column",
            metavar="NAME",
            help="The column or field that names each row's language.",
            default_text="detected",
        ),
        Option("--encoding", metavar="NAME", help="The files' encoding, such as cp1251.", default_text="UTF-8"),
        NORMALIZE,
        Option(
            "--limit",
            type=POSITIVE,
            metavar="N",
            help="Use only the first N segments (lines, rows or messages) of each language.",
            default_text="all",
        ),
        Option(
            "--sample", type=POSITIVE, metavar="N", help="Use N random segments of each language.", default_text="all"
        ),
        SEED,
    ],
)
READING = OptionGroup(
    READING_TEXT.heading,
    [
        Option("--parallel", is_flag=True, help="The LANG=PATH files are translations of each other, line by line."),
        *READING_TEXT.options,
    ],
)

FILE_OUTPUT = OptionGroup(
    "Output",
    [
        output("Write the result to this file.", "FILE", default_text="standard output"),
        output_format("from the extension of -o, else table"),
    ],
)
FOLDER_OUTPUT = OptionGroup(
    "Output",
    [
        output("The folder to write.", "FOLDER", required=True),
        Option("--force", is_flag=True, help="Replace the files that tokstat wrote in that folder earlier."),
        output_format(),
    ],
)

PERFORMANCE = OptionGroup("Performance", [ENGINE, CLUSTER])
