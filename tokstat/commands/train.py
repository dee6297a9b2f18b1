"""`tokstat train`: draw the mixture, run the trainer, write the folder, and measure it on the held-out text."""

import shlex
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Unpack, get_args

from tokstat.corpus import Batch, CorpusSpec, Reading, ReadingOptions, open_corpus
from tokstat.corpus.shares import (
    Sampling,
    check_languages,
    check_steering,
    language_sizes,
    open_steering,
    parse_sampling,
    read_steering,
)
from tokstat.errors import TokstatError
from tokstat.files import check_folder, expand_home, new_folder, protect_inputs
from tokstat.measure.counting import count_text, count_tokens
from tokstat.measure.encoding import encode
from tokstat.measure.metrics import Row, cost, ratio
from tokstat.measure.signature import hash_texts, sign
from tokstat.measure.words import find_words
from tokstat.progress import notice
from tokstat.render.views import Column, View, label
from tokstat.result import Result
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.loading import load_tokenizer
from tokstat.train.algorithms import Algorithm, blank_tokenizer, check_size, save, train
from tokstat.train.mixture import Portion, draw_mixture
from tokstat.train.special_tokens import choose_special_tokens

RECORD_FILE = "training.json"
MAX_VOCAB_SIZE = 2_000_000
MAX_BUDGET = 2000
"""In megabytes. Past 2**31 bytes, the BPE trainer's 32-bit pair counts could overflow."""
_MEASURES = (
    "words",
    "word_unit",
    "tokens",
    "tokens_per_word",
    "tokens_per_character",
    "unk_rate",
    "lost_character_rate",
)


def train_tokenizer(
    corpus: CorpusSpec,
    output: str | Path,
    *,
    languages: Sequence[str] | None = None,
    algorithm: Algorithm = "bpe",
    vocab_size: int = 32_000,
    special_tokens: str | Sequence[str] | None = None,
    sampling: str = "proportional",
    steer: CorpusSpec = None,
    budget: float = 50,
    force: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Result:
    """Train a new tokenizer, and write it to a folder that transformers' `AutoTokenizer` loads.

    Args:
        corpus: The text to train on: a path, a named corpus, a list of texts, or a mapping from language to either
            a path or texts.
        output: The folder to write.
        languages: The languages of the corpus to use. By default, all of them.
        algorithm: `"bpe"` (byte-level), `"unigram"` (with byte fallback) or `"wordpiece"`.
        vocab_size: The number of tokens, special ones included. Too little text gives fewer, with a notice.
        special_tokens: A list, or one string with commas. They take the first ids, in order. The default depends on
            the algorithm.
        sampling: How the languages share the training text: `"proportional"`, `"alpha:EXPONENT"`,
            `"unimax:REPEATS"` or `"parity"`.
        steer: For `sampling="parity"`, parallel text in every language of the corpus. The trainer evens out the
            languages' token counts on it.
        budget: The most text to train on, in megabytes. A larger corpus is sampled.
        force: Replace the files that tokstat wrote in `output` before.
        **reading: How to read the corpus: `column`, `lang_column`, `encoding`, `parallel`, `normalize`, `limit`,
            `sample` and `seed`. The seed also chooses the training text and the held-out text.

    Returns:
        A row for each language, with its share of the training text and its fertility on held-out text.
    """
    method, options = parse_sampling(sampling), Reading(**reading)
    output = expand_home(output)
    _check_request(corpus, algorithm, vocab_size, method, steer, budget)
    special = choose_special_tokens(special_tokens, algorithm, blank_tokenizer(algorithm))
    byte_tokens = 0 if algorithm == "wordpiece" else 256
    check_size(vocab_size, len(special.tokens) + byte_tokens, "the special and byte tokens")
    check_folder(output, force)
    opened = open_corpus(corpus, languages, options)
    protect_inputs(output, opened.paths)

    sizes = language_sizes(opened)
    check_languages(method, sizes)
    steer_corpus = open_steering(steer, list(sizes), options) if steer else None
    inputs = [*opened.paths, *(steer_corpus.paths if steer_corpus else ())]
    protect_inputs(output, inputs)
    steering = read_steering(steer_corpus, list(sizes)) if steer_corpus else []
    budget_bytes = round(budget * 1e6)
    portions = draw_mixture(opened, sizes, method, budget_bytes, options.seed, set(chain(*steering)))
    texts = [portion.training for portion in portions.values()]

    with new_folder(output, force, inputs) as folder:
        trained = train(algorithm, texts, vocab_size, special, steering)
        if (size := trained.get_vocab_size()) < vocab_size:
            is_sampled = sum(portion.available_bytes for portion in portions.values()) > budget_bytes
            fix = "Raise --budget" if is_sampled else "Give it more text"
            notice(f"The text supports only {size:,} of the {vocab_size:,} tokens asked for. {fix}.")
        save(trained, special, folder)
        tokenizer = load_tokenizer(folder, name=output.resolve().name)
        rows = _rows(tokenizer, portions)
        signature = sign(
            tokenizers=[tokenizer],
            corpus=opened.name,
            training_hash=hash_texts(chain(*texts)),
            held_out_hash=hash_texts(text for portion in portions.values() for text in portion.held_out),
            **({"steer": steer_corpus.name, "steer_hash": hash_texts(chain(*steering))} if steer_corpus else {}),
            words="unicode",
            reading=options,
        )
        details = {
            "algorithm": algorithm,
            "vocab_size": size,
            "special_tokens": special.tokens,
            "sampling": str(method),
            "budget_bytes": budget_bytes,
            "training_bytes": sum(portion.training_bytes for portion in portions.values()),
        }
        result = _describe(rows, signature, details, output)
        (folder / RECORD_FILE).write_bytes(result.render("json").encode())
    return result.read_from(inputs)


def _check_request(
    corpus: CorpusSpec, algorithm: str, vocab_size: int, sampling: Sampling, steer: CorpusSpec, budget: float
) -> None:
    if not corpus:
        raise TokstatError("train needs text. Give --corpus PATH, or --corpus LANG=PATH for each language.")
    if algorithm not in get_args(Algorithm):
        raise TokstatError(f"--algorithm {algorithm} is not one of {', '.join(get_args(Algorithm))}.")
    if vocab_size > MAX_VOCAB_SIZE:
        raise TokstatError(f"--vocab-size {vocab_size:,} is over the limit of {MAX_VOCAB_SIZE:,}. Lower it.")
    if not 0.001 <= budget <= MAX_BUDGET:
        raise TokstatError(f"--budget {budget:g} is out of range. Give megabytes, from 0.001 to {MAX_BUDGET:,}.")
    if sampling.method == "parity" and algorithm != "bpe":
        raise TokstatError(f"--sampling parity is a BPE trainer. For {algorithm}, use unimax or alpha:0.3.")
    check_steering(sampling, steer)


def _measure(tokenizer: Tokenizer, language: str, held_out: list[str]) -> Row:
    """Return the figures that `compare` would give for the held-out text. It is at most about one batch."""
    if not held_out:
        return dict.fromkeys(_MEASURES)
    batch = Batch(language, held_out, "the held-out text")
    words = find_words(batch, "unicode")
    figures = cost(count_text(words, 0), count_tokens(words, encode(tokenizer, batch), 0), "unicode")
    return {name: figures[name] for name in _MEASURES}


def _rows(tokenizer: Tokenizer, portions: dict[str, Portion]) -> list[Row]:
    if missing := [language for language, portion in portions.items() if not portion.held_out]:
        notice(f"Too little text to hold any out, so fertility is unknown for {', '.join(missing)}.")
    corpus_bytes = sum(portion.corpus_bytes for portion in portions.values())
    training_bytes = sum(portion.training_bytes for portion in portions.values())
    return [
        {
            "language": language,
            "corpus_bytes": portion.corpus_bytes,
            "corpus_share": portion.corpus_bytes / corpus_bytes,
            "training_bytes": portion.training_bytes,
            "training_share": portion.training_bytes / training_bytes,
            "repeats": ratio(portion.training_bytes, portion.available_bytes),
            "held_out_bytes": portion.held_out_bytes,
            **_measure(tokenizer, language, portion.held_out),
        }
        for language, portion in portions.items()
    ]


def _describe(rows: list[Row], signature: dict[str, Any], details: dict[str, Any], output: Path) -> Result:
    columns = [
        label("Language", "language"),
        Column("Corpus", "corpus_share", ".1%"),
        Column("Training", "training_share", ".1%"),
        Column("Repeats", "repeats", ".2f"),
        Column("Words", "words", ","),
        Column("Tokens/word", "tokens_per_word", ".3f"),
        Column("Tokens/char", "tokens_per_character", ".3f"),
    ]
    if any(row["lost_character_rate"] for row in rows):
        columns.append(Column("Lost", "lost_character_rate", ".2%"))
    notes = ["Corpus and Training are shares of the bytes. Words and tokens are counted on held-out text."]
    if len(rows) > 1:
        notes.append("Words differ between languages: to compare them, run `tokstat compare` on parallel text.")
    if details["sampling"] == "parity":
        notes.append("With parity, the steering text decides which language gets each merge. The shares do not.")
    summary = (
        f"Wrote {details['vocab_size']:,} {details['algorithm']} tokens to {output}, learned from"
        f" {details['training_bytes'] / 1e6:,.2f} MB drawn from"
        f" {sum(row['corpus_bytes'] for row in rows) / 1e6:,.2f} MB (--budget {details['budget_bytes'] / 1e6:g})."
    )
    view = View(f"Shares and held-out fertility, sampling {details['sampling']}", columns, rows, notes)
    export = shlex.join(["tokstat", "export", str(output), "--model", "MODEL", "-o", "FOLDER"])
    return Result(rows, signature, [view], [summary, f"To give it to a trained model: `{export}`."], details)
