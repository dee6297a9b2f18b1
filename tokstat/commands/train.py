"""`tokstat train`: draw the mixture, run the trainer, write the folder, and measure it on the held-out text."""

import json
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Unpack, get_args

from tokenizers import Tokenizer

from tokstat.commands.compare import compare
from tokstat.corpus import Corpus, CorpusSpec, Reading, ReadingOptions, Texts, open_corpus
from tokstat.errors import TokstatError
from tokstat.files import check_folder, new_folder
from tokstat.languages import UNKNOWN_LANGUAGE
from tokstat.measure.metrics import Row
from tokstat.measure.signature import hash_texts, sign
from tokstat.progress import log, notice, progress
from tokstat.render.views import Column, View, label
from tokstat.result import Result
from tokstat.tokenizer.loading import load_tokenizer
from tokstat.train.algorithms import Algorithm, blank_tokenizer, check_size, train_bpe, train_unigram, train_wordpiece
from tokstat.train.mixture import Portion, cut_segments, draw_mixture, measure_languages
from tokstat.train.sampling import Sampling, parse_sampling
from tokstat.train.special import Special, add_special, choose_special

RECORD_FILE = "training.json"
MAX_VOCAB_SIZE = 2_000_000
MAX_BUDGET = 2000
"""Megabytes. Past 2**31 bytes the BPE trainer's 32-bit pair counts could overflow."""
MAX_STEERING_BYTES = 100_000_000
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
    """Train a tokenizer on at most `budget` megabytes drawn from `corpus`, and write it to the folder `output`.

    `steer` is the parallel text that `sampling="parity"` evens out.
    """
    method, options, output = parse_sampling(sampling), Reading(**reading), Path(output).expanduser()
    _check_request(corpus, algorithm, vocab_size, method, steer, budget)
    special = choose_special(special_tokens, algorithm, blank_tokenizer(algorithm))
    check_size(vocab_size, len(special.tokens) + 256 * (algorithm != "wordpiece"), "the special and byte tokens")
    check_folder(output, force)
    opened = open_corpus(corpus, languages, options)
    check_folder(output, force, opened.paths)

    sizes = measure_languages(opened)
    if method.method != "proportional" and (len(sizes) < 2 or UNKNOWN_LANGUAGE in sizes):
        raise TokstatError(
            f"--sampling {method.method} shares the vocabulary among two or more named languages. "
            "Give each file as --corpus LANG=PATH, or name each row's language with --lang-column."
        )
    alike = Reading(encoding=options.encoding, normalize=options.normalize, parallel=True)
    guide = open_corpus(steer, list(sizes), alike) if steer else None
    inputs = [*opened.paths, *(guide.paths if guide else ())]
    check_folder(output, force, inputs)
    steering = _read_steering(guide, list(sizes)) if guide else {}
    steering_texts = {text for texts in steering.values() for text in texts}
    portions = draw_mixture(opened, sizes, method, round(budget * 1e6), options.seed, steering_texts)
    texts = [portion.training for portion in portions.values()]

    trainer = partial(train_bpe, steering=[*steering.values()] or None)
    train = {"unigram": train_unigram, "wordpiece": train_wordpiece}.get(algorithm, trainer)
    with new_folder(output, force, inputs) as folder:
        tokenizer = _with_progress(partial(train, texts, vocab_size, special))
        add_special(tokenizer, special)
        if (size := tokenizer.get_vocab_size()) < vocab_size:
            is_cut = sum(portion.available_bytes for portion in portions.values()) > budget * 1e6
            fix = "Raise --budget" if is_cut else "Give it more text"
            notice(f"The text supports only {size:,} of the {vocab_size:,} tokens asked for. {fix}.")
        _write_tokenizer(folder, tokenizer, algorithm, special)
        rows = _measure(folder, portions)
        signature = sign(
            tokenizers=[load_tokenizer(folder, name=output.resolve().name)],
            corpus=opened.name,
            training_hash=hash_texts(chain(*texts)),
            held_out_hash=hash_texts(text for portion in portions.values() for text in portion.held_out),
            **({"steer": guide.name, "steer_hash": hash_texts(chain(*steering.values()))} if guide else {}),
            words="unicode",
            reading=options,
        )
        details = {
            "algorithm": algorithm,
            "vocab_size": size,
            "special_tokens": special.tokens,
            "sampling": str(method),
            "budget_bytes": round(budget * 1e6),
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
        raise TokstatError(f"--vocab-size {vocab_size:,} is over the limit of {MAX_VOCAB_SIZE:,}.")
    if not 0.001 <= budget <= MAX_BUDGET:
        raise TokstatError(f"--budget is in megabytes, from 0.001 to {MAX_BUDGET:,}; {budget:g} is not.")
    if sampling.method == "parity" and algorithm != "bpe":
        raise TokstatError(f"--sampling parity is a BPE trainer. For {algorithm}, use unimax or alpha:0.3.")
    if sampling.method == "parity" and not steer:
        raise TokstatError(
            "--sampling parity needs parallel text to steer by. Add --steer flores:dev, or --steer LANG=PATH for each"
            " language, and report on other text."
        )
    if steer and sampling.method != "parity":
        raise TokstatError("--steer is for --sampling parity. Add that, or leave --steer out.")


def _read_steering(opened: Corpus, languages: list[str]) -> dict[str, list[str]]:
    steering: dict[str, list[str]] = {language: [] for language in languages}
    size = 0
    for batch in opened.batches():
        if (size := size + len(batch.data)) > MAX_STEERING_BYTES:
            raise TokstatError(f"--steer is over {MAX_STEERING_BYTES // 10**6} MB. A thousand rows are enough.")
        steering.get(batch.language, []).extend(cut_segments(batch.texts))
    if missing := [language for language, texts in steering.items() if not texts]:
        raise TokstatError(f"--steer has no text in {', '.join(missing)}. It needs every language of the corpus.")
    if reasons := opened.not_translations:
        raise TokstatError(f"--steer needs translations. {next(iter(reasons.values()))}")
    return steering


def _with_progress(train: Callable[[], Tokenizer]) -> Tokenizer:
    """The trainers neither report to Python nor heed Ctrl-C, so they get a thread that the process need not await."""
    future: Future[Tokenizer] = Future()

    def run() -> None:
        try:
            future.set_result(train())
        except BaseException as error:  # noqa: BLE001 (raised again by `result`)
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    with progress("Training", unit="s") as advance:
        while wait([future], timeout=1).not_done:
            advance(1)
    return future.result()


def _write_tokenizer(folder: Path, tokenizer: Tokenizer, algorithm: Algorithm, special: Special) -> None:
    config = {
        # A model's own class would rebuild the pipeline in its own way.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
        **special.roles,
        "additional_special_tokens": [token for token in special.tokens if token not in special.roles.values()],
    }
    (folder / "tokenizer.json").write_bytes(tokenizer.to_str(pretty=True).encode())
    (folder / "tokenizer_config.json").write_bytes(json.dumps(config, indent=2).encode() + b"\n")
    if algorithm == "wordpiece":
        pieces = map(tokenizer.id_to_token, range(tokenizer.get_vocab_size()))
        (folder / "vocab.txt").write_bytes("".join(f"{piece}\n" for piece in pieces).encode())


def _measure(folder: Path, portions: dict[str, Portion]) -> list[Row]:
    held_out = {language: portion.held_out for language, portion in portions.items() if portion.held_out}
    if missing := [language for language in portions if language not in held_out]:
        notice(f"Too little text to hold any out, so fertility is unknown for {', '.join(missing)}.")
    tokenizer = load_tokenizer(folder)
    # What there is to say about this text was said when it was read.
    log.addFilter(unsaid := lambda _: False)
    try:
        # Unlabelled, since a label that fits the corpus need not fit the few lines that are held out.
        measured = {
            language: compare(tokenizers=[tokenizer], corpus=Texts(texts)).rows[0]
            for language, texts in held_out.items()
        }
    finally:
        log.removeFilter(unsaid)
    corpus_bytes = sum(portion.corpus_bytes for portion in portions.values())
    training_bytes = sum(portion.training_bytes for portion in portions.values())
    return [
        {
            "language": language,
            "corpus_bytes": portion.corpus_bytes,
            "corpus_share": portion.corpus_bytes / corpus_bytes,
            "training_bytes": portion.training_bytes,
            "training_share": portion.training_bytes / training_bytes,
            "repeats": portion.training_bytes / portion.available_bytes if portion.available_bytes else None,
            "held_out_bytes": portion.held_out_bytes,
            **{key: measured.get(language, {}).get(key) for key in _MEASURES},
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
        notes.append("Under parity the steering text, not the shares, decides which language gets each merge.")
    summary = (
        f"Wrote {details['vocab_size']:,} {details['algorithm']} tokens to {output}, learned from"
        f" {details['training_bytes'] / 1e6:,.2f} MB drawn from"
        f" {sum(row['corpus_bytes'] for row in rows) / 1e6:,.2f} MB (--budget {details['budget_bytes'] / 1e6:g})."
    )
    view = View(f"Shares and held-out fertility, sampling {details['sampling']}", columns, rows, notes)
    return Result(rows, signature, [view], [summary], details)
