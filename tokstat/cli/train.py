"""`tokstat train`."""

from typing import Annotated, Literal

from typer import Option

from tokstat.cli import options
from tokstat.cli.output import emit


def train(
    corpus: options.Corpus,
    output: options.OutputFolder,
    lang: options.Lang = None,
    algorithm: Annotated[
        Literal["bpe", "unigram", "wordpiece"], Option(help="bpe is byte-level; unigram falls back to bytes.")
    ] = "bpe",
    vocab_size: Annotated[int, Option(min=1, metavar="N", help="Tokens in all, special ones included.")] = 32_000,
    special_tokens: Annotated[
        list[str] | None, Option(metavar="LIST", help="They take the first ids, in order: '<s>,</s>,<pad>'.")
    ] = None,
    sampling: Annotated[
        str, Option(metavar="METHOD", help="Each language's share: proportional, alpha:0.3, unimax[:REPEATS], parity.")
    ] = "proportional",
    steer: Annotated[
        list[str] | None,
        Option(metavar="NAME|PATH", help="Parallel text for parity to even out: flores:dev or LANG=PATH. Repeatable."),
    ] = None,
    budget: Annotated[float, Option(metavar="MB", help="The most text to train on. It bounds the memory.")] = 50,
    column: options.Column = None,
    lang_column: options.LangColumn = None,
    encoding: options.Encoding = None,
    normalize: options.Normalize = None,
    limit: options.Limit = None,
    sample: options.Sample = None,
    seed: options.Seed = 0,
    force: options.Force = False,
    format: options.Format = None,
) -> None:
    """Train a new tokenizer on one or many languages.

    Example: tokstat train --corpus eng=eng.txt --corpus mri=mri.txt --sampling unimax -o eng-mri
    """
    from tokstat.commands.train import train_tokenizer

    result = train_tokenizer(
        corpus,
        output,
        languages=lang,
        algorithm=algorithm,
        vocab_size=vocab_size,
        special_tokens=None if special_tokens is None else ",".join(special_tokens),
        sampling=sampling,
        steer=steer,
        budget=budget,
        force=force,
        column=column,
        lang_column=lang_column,
        encoding=encoding,
        normalize=normalize,
        limit=limit,
        sample=sample,
        seed=seed,
    )
    emit(result, format)
