"""`tokstat extend`: new tokens for a language."""

from collections.abc import Sequence, Sized
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from tokstat.corpus import Corpus, CorpusSpec, Reading, ReadingOptions, open_corpus
from tokstat.corpus.shares import Sampling, check_steering, open_steering, parse_sampling, read_steering
from tokstat.errors import TokstatError
from tokstat.extend import curve, llama_cpp, summary
from tokstat.extend.auto_tokenizer import auto_encoder
from tokstat.extend.conventions import MAX_GAP, check_new_ids, read_conventions
from tokstat.extend.fit import check_can_replace
from tokstat.extend.folder import write_folder
from tokstat.extend.neighbours import ENGLISH, changes, english_text, measure_neighbours
from tokstat.extend.plan import MAX_PLAN_IDS, Plan, base_location, describe_base, read_plan
from tokstat.extend.planning import HeldOutText, Planned, Wishes, cut_plan, learn_plan
from tokstat.extend.rarity import parse_train_tokens, rare_tokens, recommend
from tokstat.extend.replacing import parse_scripts
from tokstat.extend.sample import Sample, draw_sample, sample_corpus
from tokstat.extend.single_words import check_single_words
from tokstat.extend.word_lists import WordList, WordLists, read_word_lists
from tokstat.files import check_file, check_folder, expand_home, new_folder
from tokstat.languages import UNKNOWN_LANGUAGE, parse_language
from tokstat.lists import split_commas
from tokstat.measure.metrics import Row
from tokstat.measure.signature import hash_texts, sign
from tokstat.measure.words import WordUnit
from tokstat.progress import notice
from tokstat.result import Result
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.loading import TokenizerSpec, load_tokenizer

DEFAULT_BUDGET_MB = 100
MEASURED_BYTES = 2_000_000
_FOR_LEARNING = (
    "corpus",
    "whole_words",
    "phrases",
    "require",
    "exclude",
    "sampling",
    "steer",
    "replace",
    "keep",
    "cluster",
)


def extend_tokenizer(
    base: TokenizerSpec | None = None,
    corpus: CorpusSpec = None,
    *,
    output: str | Path,
    tokens: int | None = None,
    languages: str | Sequence[str] | None = None,
    language: str | Sequence[str] | None = None,
    whole_words: bool = False,
    phrases: bool = False,
    require: WordList = None,
    exclude: WordList = None,
    sampling: str = "proportional",
    steer: CorpusSpec = None,
    replace: bool = False,
    keep: str | Sequence[str] | None = None,
    plan: str | Path | None = None,
    first_id: int | None = None,
    held_out: CorpusSpec = None,
    train_tokens: str | float | None = None,
    budget: float = DEFAULT_BUDGET_MB,
    words: WordUnit = "unicode",
    pattern: str | None = None,
    cluster: str | None = None,
    plot: str | Path | None = None,
    force: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Result:
    """Give a tokenizer new tokens for a language, and write it to a folder. Every file is reloaded and checked.

    Args:
        base: The tokenizer to extend: an alias, a Hub id, a folder, a file or a loaded tokenizer. With `plan`, it
            defaults to the plan's base.
        corpus: The text to learn from: a name, a path, a list of texts, or a mapping from languages to those.
        output: The folder to write.
        tokens: How many tokens to add.
        languages: The target languages, which set the scripts of the new tokens. By default, the corpus's.
        language: The same as `languages`.
        whole_words: Widen the base's pre-tokenizer for the target scripts, so that a word keeps its marks, joiners,
            apostrophes and hyphens. llama.cpp cannot follow the wider pattern.
        phrases: Also learn tokens that span several words. On a byte-level base, this widens the pre-tokenizer too.
        require: Words that must become single tokens: a text file with one on each line, or a list.
        exclude: Words that must not, given in the same way.
        sampling: How the languages share the new tokens: `"proportional"`, `"alpha:EXPONENT"`, `"unimax:REPEATS"` or
            `"parity"`.
        steer: For `sampling="parity"`, parallel text in every language of the corpus.
        replace: Keep the vocabulary's size, by reusing the ids of other scripts' tokens.
        keep: The scripts whose tokens `replace` keeps, beside the target's. Latin by default.
        plan: An earlier extension's folder. Its first `tokens` tokens are used, and nothing is learned.
        first_id: The id of the first new token. By default, the first that the model does not use.
        held_out: A corpus to measure on. By default, a part of `corpus` is held out.
        train_tokens: How many tokens the model will be trained on, as a number or as in `"2B"`. Tokens are then
            judged rare by that, and not by the corpus.
        budget: The most text to learn from, in megabytes. A larger corpus is sampled.
        words: What counts as a word for fertility: `unicode` or `whitespace`.
        pattern: The split pattern of a rank file that tokstat does not know, or an alias with the same pattern.
        cluster: The address of a Dask scheduler whose workers read the corpus.
        plot: A `.svg`, `.png` or `.pdf` file in which to draw fertility against the number of tokens added.
        force: Replace the files that tokstat wrote in `output` before.
        **reading: How to read the corpus. See `tokstat.corpus.ReadingOptions`.

    Returns:
        A row for each size that was measured: the base first, and the whole extension last. `details` lists the
        files written and the checks made.
    """
    _check_arguments(locals())
    folder, read, typed = expand_home(output), Reading(**reading), split_commas(languages) + split_commas(language)
    plan, plot = (expand_home(path) if path else None for path in (plan, plot))
    kept = parse_scripts(split_commas(keep) or ["Latin"]) if replace else None
    method, training_length = (
        parse_sampling(sampling),
        None if train_tokens is None else parse_train_tokens(train_tokens),
    )
    check_steering(method, steer)
    lists = read_word_lists(require, exclude, read)
    check_folder(folder, force, filter(None, [plan]))
    if plot:
        from tokstat.render.plots import check_plot

        check_plot(plot)
    stored = read_plan(plan) if plan else None
    if stored and training_length and not stored.counted:
        raise TokstatError(
            f"{plan} does not say how long its corpus was, which --train-tokens needs. Learn it again with --corpus."
        )
    opened = None if stored else open_corpus(corpus, typed or None, read)
    targets = _languages(typed, opened, stored)
    measured = _open_held_out(held_out, typed or targets, read) if held_out else None
    loaded = _base_of(stored, pattern) if stored and base is None else load_tokenizer(base, pattern)
    loaded.check_extendable()
    inputs: list[str | Path] = [path for read_from in (opened, measured) if read_from for path in read_from.paths]
    inputs += filter(None, [plan, loaded.source.path, loaded.source.repository])
    inputs += [expand_home(given) for given in (require, exclude) if isinstance(given, str | Path)]
    check_folder(folder, force, inputs)
    if plot:
        check_file(plot, inputs)
    own, english = _read_held_out(measured)

    with auto_encoder() as auto_encode:
        conventions = read_conventions(loaded, auto_encode)
        if not (stored.replacing if stored else replace):
            check_new_ids(loaded, conventions, first_id, stored)
        free = conventions.first_free_id
        if stored:
            planned = cut_plan(stored, tokens, first_id and _first_id(loaded, free, first_id, len(stored.tokens)))
        else:
            assert opened and tokens
            check_can_replace(loaded, replace)
            check_single_words(loaded)
            first = _first_id(loaded, free, first_id, tokens)
            sample = sample_corpus(opened, round(budget * 1e6), method, cluster)
            steering = _read_steering(steer, sorted(sample.sizes), read)
            inputs += steering.paths
            check_folder(folder, force, inputs)
            wishes = Wishes(
                tokens=tokens,
                first_id=first,
                whole_words=whole_words,
                keep=kept,
                sampling=method,
                steering=steering.texts,
                words=lists,
            )
            empty = Plan(describe_base(loaded), (), ",".join(targets) or None, phrases=phrases)
            planned = learn_plan(empty, loaded, sample, opened.name, own, wishes)
            del sample
        own, made = own or planned.held_out, planned.plan
        english = english or english_text(made)

        with new_folder(folder, force, inputs) as staging:
            texts = own.texts if own else []
            whole, written = write_folder(made, loaded, staging, texts, auto_encode, conventions, training_length)
            rows, facts = curve.measure(made, loaded, whole, texts, words, training_length)
            for row in rows:
                row["added_parameters"] = curve.added_parameters(made, conventions.model, row["added_tokens"])
            details = {
                "folder": str(output),
                "language": made.language,
                "scripts": list(made.scripts),
                "requested_tokens": tokens,
                "added_tokens": len(made.tokens),
                "shortfall": _shortfall(planned, rows, facts, tokens),
                "vocabulary_size": made.size,
                "whole_words": "widened" if made.pattern else "not_needed" if whole_words else None,
                "train_tokens": training_length,
                "rare_tokens": rare_tokens(made, training_length),
                "recommended": recommend(made, rows, training_length),
                "held_out": own and facts and {"corpus": own.corpus, **facts},
                "languages": curve.by_language(made, loaded, whole, own.by_language if own else {}, words),
                "english": {"corpus": english.corpus, **changes(loaded, whole, english.texts)},
                "neighbours": measure_neighbours(made, loaded, whole),
                "llama_cpp": {"status": llama_cpp.status(made, loaded, whole), "probe_cost": planned.probe_cost},
                "learning": planned.learning,
                **written,
            }
            views = summary.views(made, rows, details, pattern)
            failures = _plot(rows, views, plot, folder, staging) if plot else []
    signature = sign(
        tokenizers=[loaded],
        corpus=opened and opened.name,
        corpus_hash=planned.learning and planned.learning.pop("corpus_hash"),
        tokens=len(made.tokens),
        tokens_hash=hash_texts(f"{token.piece.hex()} {token.count}" for token in made.tokens),
        held_out=own and own.corpus,
        held_out_hash=own and hash_texts([*own.texts, *english.texts]),
        words=words,
        reading=read,
        **{name: value for name, value in _choices(made, method, lists, training_length).items() if value},
        **{} if stored else steering.signature,
    )
    sentences = summary.sentences(made, rows, details, conventions.model, pattern)
    return Result(rows, signature, views, sentences, details, failures).read_from(inputs)


def _choices(plan: Plan, sampling: Sampling, lists: WordLists, train_tokens: int | None) -> dict[str, Any]:
    """The options for the signature. Those that were not used are empty."""
    return {
        "whole_words": plan.pattern and hash_texts([plan.pattern]),
        "phrases": plan.phrases,
        "keep": list(plan.keep or ()),
        "sampling": sampling.method != "proportional" and str(sampling),
        "require_hash": lists.required and hash_texts(lists.required),
        "exclude_hash": lists.excluded and hash_texts(lists.excluded),
        "train_tokens": train_tokens,
    }


def _shortfall(planned: Planned, rows: list[Row], held_out: dict[str, Any] | None, asked: int | None) -> str | None:
    """Say why there are fewer tokens than were asked for. More text is no cure if the pre-tokenizer is the limit."""
    shortfall = planned.shortfall
    if planned.out_of_pairs and summary.is_limited_by_pattern(rows, held_out):
        shortfall = (
            f"The pre-tokenizer leaves only {len(planned.plan.tokens):,} tokens to learn, not {asked:,}. "
            "For more, add --whole-words."
        )
    if shortfall:
        notice(shortfall)
    return shortfall


class _Steering(NamedTuple):
    texts: dict[str, list[str]]
    paths: list[Path]
    signature: dict[str, str]


def _read_steering(steer: CorpusSpec, languages: list[str], reading: Reading) -> _Steering:
    if not steer:
        return _Steering({}, [], {})
    corpus = open_steering(steer, languages, reading)
    texts = read_steering(corpus, languages)
    signature = {"steer": corpus.name, "steer_hash": hash_texts(chain(*texts))}
    return _Steering(dict(zip(languages, texts, strict=True)), corpus.paths, signature)


def _check_arguments(given: dict[str, Any]) -> None:
    if given["plan"]:
        if wrong := [name for name in _FOR_LEARNING if given[name] not in (None, False, "proportional", [], ())]:
            raise TokstatError(
                f"--{wrong[0].replace('_', '-')} is for learning, and --plan learns nothing. "
                "To measure on a text, use --held-out."
            )
        if given["plot"] and not given["held_out"]:
            raise TokstatError("--plot needs text to measure the curve on. Add --held-out.")
    elif missing := [f"--{name}" for name in ("base", "corpus", "tokens") if given[name] is None]:
        raise TokstatError(
            f"extend needs {' and '.join(missing)}, as in: tokstat extend --base gemma --corpus ukr.txt --lang ukr "
            "--tokens 8000 -o gemma-ukr"
        )
    for name in ("tokens", "budget"):
        if given[name] is not None and not 0 < given[name] < 1e9:
            raise TokstatError(f"--{name} is {given[name]}. Give a number above 0 and below a billion.")
    if given["keep"] and not given["replace"]:
        raise TokstatError("--keep names the scripts that --replace spares. Add --replace, or leave --keep out.")
    if given["first_id"] is not None and given["replace"]:
        raise TokstatError("--replace reuses old ids, so --first-id has no meaning. Leave one of them out.")
    if given["words"] not in ("unicode", "whitespace"):
        raise TokstatError(f"--words is {given['words']!r}. For extend, use unicode or whitespace.")


def _languages(typed: list[str], corpus: Corpus | None, plan: Plan | None) -> list[str]:
    """Take the target languages from the corpus or plan, which know the script. Otherwise parse what was typed."""
    if corpus and corpus.parallel and len(corpus.languages) > 1 and not typed:
        raise TokstatError(f"{corpus.name} has several languages. Name the one to learn tokens for with --lang.")
    known = split_commas(plan.language if plan else corpus.languages if corpus else None)
    known = [language for language in known if language != UNKNOWN_LANGUAGE]
    return known or [parse_language(name) for name in typed if name not in ("all", UNKNOWN_LANGUAGE)]


def _base_of(plan: Plan, pattern: str | None) -> Tokenizer:
    location = base_location(plan.base)
    if plan.base.cache_key and location == plan.base.name:
        raise TokstatError(f"the plan was learned on {location}, and does not say where that is. Name it with --base.")
    try:
        return load_tokenizer(location, pattern)
    except TokstatError as error:
        raise TokstatError(
            f"the plan was learned on {location}. If that is now elsewhere, name it with --base.\n{error}"
        ) from error


def _first_id(base: Tokenizer, free: int, asked: int | None, tokens: int) -> int:
    if asked is not None and not free <= asked <= free + MAX_GAP:
        raise TokstatError(f"--first-id is {asked}. For {base.name} it must be from {free} to {free + MAX_GAP}.")
    if (asked or free) + tokens > MAX_PLAN_IDS:
        raise TokstatError(f"--tokens {tokens} would take the vocabulary past the limit of {MAX_PLAN_IDS:,} ids.")
    return asked or free


def _open_held_out(spec: CorpusSpec, languages: list[str], reading: Reading) -> Corpus:
    """Open --held-out. The reading options were given for --corpus, so those that do not apply are ignored."""
    is_several = isinstance(spec, Sized) and not isinstance(spec, str) and len(spec) > 1
    suited = replace(reading, limit=None, sample=None, parallel=reading.parallel and is_several)
    corpus = open_corpus(spec, languages or None, suited, ENGLISH, need_columns=False)
    if not languages and len(corpus.languages) > 1:
        raise TokstatError(f"--held-out {corpus.name} has several languages. Name yours with --lang.")
    return corpus


def _read_held_out(corpus: Corpus | None) -> tuple[HeldOutText | None, HeldOutText | None]:
    """Return the held-out text, and the same corpus's English if it has any."""
    if corpus is None:
        return None, None
    drawn, empty = dict[str, Sample](), Sample(MEASURED_BYTES, 0)
    for batch in corpus.batches():
        drawn[batch.language] = drawn.get(batch.language, empty) + draw_sample([batch], empty, by_line=False)
    texts = {code: [one.text.decode() for one in sample.passages.elements()] for code, sample in drawn.items()}
    own = {code: lines for code, lines in texts.items() if code != ENGLISH or code in corpus.languages}
    english = HeldOutText(corpus.name, {ENGLISH: texts[ENGLISH]}) if ENGLISH in texts else None
    return HeldOutText(corpus.name, own), english


def _plot(rows: list[dict[str, Any]], views: Sequence[Any], path: Path, folder: Path, staging: Path) -> list[str]:
    """Draw the curve. A failure is returned as a message, so that the folder is still written."""
    from tokstat.render.plots import save_curve

    points = [(row["added_tokens"], row["tokens_per_word"]) for row in rows if row["tokens_per_word"] is not None]
    if not points:
        return [f"{path} was not drawn: there are no held-out words to measure the curve on."]
    if path.resolve().is_relative_to(folder.resolve()):  # one of the folder's files, which the next --force replaces
        path = staging / path.resolve().relative_to(folder.resolve())
    try:
        save_curve(points, path, views[0].title, summary.losses(rows))
    except TokstatError as error:
        return [str(error)]
    return []
