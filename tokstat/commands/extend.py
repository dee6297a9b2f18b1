"""`tokstat extend`: new tokens for a language."""

import gc
from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from tokstat.corpus import Corpus, CorpusSpec, Reading, ReadingOptions, open_corpus
from tokstat.errors import TokstatError
from tokstat.extend import effect, summary
from tokstat.extend.apply import check_options
from tokstat.extend.auto_tokenizer import auto_encoder
from tokstat.extend.conventions import MAX_GAP, check_new_ids, read_conventions
from tokstat.extend.draft import Texts, cut_draft, learn_draft
from tokstat.extend.folder import write_folder
from tokstat.extend.leaves import parse_scripts
from tokstat.extend.plan import MAX_IDS, Plan, base_location, describe_base, read_plan
from tokstat.extend.sample import Sample, draw_sample, sample_corpus
from tokstat.extend.stages import Extendable, extendable
from tokstat.files import check_file, check_folder, new_folder
from tokstat.languages import UNKNOWN_LANGUAGE, parse_language
from tokstat.measure.signature import hash_texts, sign
from tokstat.measure.words import WordUnit
from tokstat.progress import notice
from tokstat.result import Result
from tokstat.store import sample_lines
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.loading import TokenizerSpec, load_tokenizer

DEFAULT_BUDGET_MB = 100
MEASURED_BYTES = 2_000_000
ENGLISH = "eng_Latn"


@contextmanager
def _without_cycle_collector() -> Iterator[None]:
    """Vocabularies are millions of small lists without cycles, and scanning them would take a sixth of the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_without_cycle_collector()
def extend_tokenizer(
    base: TokenizerSpec | None = None,
    corpus: CorpusSpec = None,
    *,
    output: str | Path,
    tokens: int | None = None,
    languages: str | Sequence[str] | None = None,
    language: str | Sequence[str] | None = None,
    phrases: bool = False,
    replace: bool = False,
    keep: str | Sequence[str] | None = None,
    plan: str | Path | None = None,
    first_id: int | None = None,
    held_out: CorpusSpec = None,
    budget: float = DEFAULT_BUDGET_MB,
    words: WordUnit = "unicode",
    pattern: str | None = None,
    cluster: str | None = None,
    plot: str | Path | None = None,
    force: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Result:
    """Learn `tokens` new tokens from `corpus`, or cut them from `plan`, and write the checked folder `output`.

    The arguments are the command's options, with `languages` or `language` for `--lang`. The rows are the curve: the
    base first, and the whole extension last.
    """
    _check_arguments(locals())
    folder, read, typed = Path(output).expanduser(), Reading(**reading), _listed(languages) + _listed(language)
    plan, plot = (Path(path).expanduser() if path else None for path in (plan, plot))
    kept = parse_scripts(_listed(keep) or ["Latin"]) if replace else None
    check_folder(folder, force, filter(None, [plan]))
    if plot:
        from tokstat.render.plots import check_plot

        check_plot(plot)
    stored = read_plan(plan) if plan else None
    opened = None if stored else open_corpus(corpus, typed or None, read)
    targets = _languages(typed, opened, stored)
    measured = _open_held_out(held_out, typed or targets, read) if held_out else None
    loaded = extendable(_base_of(stored, pattern) if stored and base is None else load_tokenizer(base, pattern))
    inputs: list[str | Path] = [path for read_from in (opened, measured) if read_from for path in read_from.paths]
    inputs += filter(None, [plan, loaded.source.path, loaded.source.repository])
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
            draft = cut_draft(stored, tokens, first_id and _first_id(loaded, free, first_id, len(stored.tokens)))
        else:
            assert opened and tokens
            check_options(loaded, phrases, replace)
            first = _first_id(loaded, free, first_id, tokens)
            sample = sample_corpus(opened, round(budget * 1e6), cluster)
            empty = Plan(describe_base(loaded), (), ",".join(targets) or None, phrases=phrases)
            draft = learn_draft(empty, loaded, sample, opened.name, own, tokens, first, kept)
        own = own or draft.held_out
        if draft.shortfall:
            notice(draft.shortfall)

        with new_folder(folder, force, inputs) as staging:
            texts = own.texts if own else []
            whole, written = write_folder(draft.plan, loaded, staging, texts, auto_encode, conventions)
            rows, facts = effect.measure(draft.plan, loaded, whole, texts, words)
            details = {
                "folder": str(output),
                "language": draft.plan.language,
                "scripts": list(draft.plan.scripts),
                "requested_tokens": tokens,
                "added_tokens": len(draft.plan.tokens),
                "shortfall": draft.shortfall,
                "vocabulary_size": draft.plan.size,
                "rare_tokens": effect.rare_tokens(draft.plan),
                "held_out": own and facts and {"corpus": own.corpus, **facts},
                "english": effect.english_drift(loaded, whole, english.texts, english.corpus),
                "learning": draft.learning,
                **written,
            }
            views = summary.curve_view(draft.plan, rows, details, pattern)
            failures = _plot(rows, views, plot, folder, staging) if plot else []
    signature = sign(
        tokenizers=[loaded],
        corpus=opened and opened.name,
        corpus_hash=draft.learning and draft.learning.pop("corpus_hash"),
        tokens=len(draft.plan.tokens),
        tokens_hash=hash_texts(f"{token.piece.hex()} {token.count}" for token in draft.plan.tokens),
        held_out=own and own.corpus,
        held_out_hash=own and hash_texts([*own.texts, *english.texts]),
        words=words,
        reading=read,
        **{"phrases": True} if draft.plan.phrases else {},
        **{"keep": list(draft.plan.keep)} if draft.plan.keep else {},
    )
    sentences = summary.sentences(draft.plan, rows, details, conventions.model)
    return Result(rows, signature, views, sentences, details, failures).read_from(inputs)


def _listed(typed: str | Sequence[str] | None) -> list[str]:
    groups = [typed] if isinstance(typed, str) else typed or ()
    return [item.strip() for group in groups for item in group.split(",") if item.strip()]


def _check_arguments(given: dict[str, Any]) -> None:
    if given["plan"]:
        if wrong := [name for name in ("corpus", "phrases", "replace", "keep", "cluster") if given[name]]:
            raise TokstatError(
                f"--{wrong[0]} is for learning, and --plan learns nothing. To measure on a text, use --held-out."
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
    """The corpus knows best which script a typed name means. Only for a file that names none is the name parsed."""
    if corpus and corpus.parallel and len(corpus.languages) > 1 and not typed:
        raise TokstatError(f"{corpus.name} has several languages. Name the one to learn tokens for with --lang.")
    known = _listed(plan.language if plan else corpus.languages if corpus else None)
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


def _first_id(base: Extendable, free: int, asked: int | None, tokens: int) -> int:
    if asked is not None and not free <= asked <= free + MAX_GAP:
        raise TokstatError(f"--first-id is {asked}. For {base.name} it must be from {free} to {free + MAX_GAP}.")
    if (asked or free) + tokens > MAX_IDS:
        raise TokstatError(f"--tokens {tokens} would take the vocabulary past the limit of {MAX_IDS:,} ids.")
    return asked or free


def _open_held_out(spec: CorpusSpec, languages: list[str], reading: Reading) -> Corpus:
    """The reading options are those of --corpus, so the ones that do not suit this corpus are passed over."""
    is_several = isinstance(spec, Sized) and not isinstance(spec, str) and len(spec) > 1
    suited = replace(reading, limit=None, sample=None, parallel=reading.parallel and is_several)
    corpus = open_corpus(spec, languages or None, suited, ENGLISH, need_columns=False)
    if not languages and len(corpus.languages) > 1:
        raise TokstatError(f"--held-out {corpus.name} has several languages. Name yours with --lang.")
    return corpus


def _read_held_out(corpus: Corpus | None) -> tuple[Texts | None, Texts]:
    """The user's held-out text, and English: that corpus's if it has any, or else the sample's."""
    english = Texts("the model-written sample", sample_lines(ENGLISH))
    if corpus is None:
        return None, english
    drawn: dict[str, Sample] = {}
    for batch in corpus.batches():
        drawn[batch.language] = drawn.get(batch.language, Sample(MEASURED_BYTES, 0)) + draw_sample(
            [batch], MEASURED_BYTES, 0
        )
    texts = {
        language: [passage.decode() for passage in sample.passages.elements()] for language, sample in drawn.items()
    }
    own = [
        text for language in texts if language != ENGLISH or language in corpus.languages for text in texts[language]
    ]
    return Texts(corpus.name, own), Texts(corpus.name, texts[ENGLISH]) if ENGLISH in texts else english


def _plot(rows: list[dict[str, Any]], views: Sequence[Any], path: Path, folder: Path, staging: Path) -> list[str]:
    """A plot that fails must not cost the folder, so it is reported beside the result."""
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
