"""`tokstat trim`: count the tokens that a corpus uses, keep those, and measure what that costs on other text."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from tokstat.corpus import Batch, CorpusSpec, Reading, ReadingOptions, open_corpus
from tokstat.errors import TokstatError
from tokstat.export.extension_folder import is_untrained
from tokstat.export.renumbered_files import write_renumbered
from tokstat.export.renumbering import check_renumberable, framed_like, renumber, with_every_id
from tokstat.extend.auto_tokenizer import auto_encoder
from tokstat.extend.conventions import Conventions, read_conventions
from tokstat.extend.conversion import convert
from tokstat.extend.single_words import check_single_words
from tokstat.extend.verify import probe_texts
from tokstat.files import check_folder, expand_home, new_folder, protect_inputs
from tokstat.measure.counting import count_text, count_tokens
from tokstat.measure.encoding import encode
from tokstat.measure.metrics import Row, cost, ratio
from tokstat.measure.signature import hash_texts, sign
from tokstat.measure.words import find_words
from tokstat.model.held_out import check_held_out_options, open_held_out
from tokstat.progress import notice
from tokstat.render.notes import LANGUAGE
from tokstat.render.views import UNKNOWN, Column, View
from tokstat.result import Result
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.configs import embedding_width, text_config
from tokstat.tokenizer.loading import TokenizerSpec, load_tokenizer
from tokstat.tokenizer.model_folder import TEMPLATES
from tokstat.tokenizer.tokenizer_json import JsonTokenizer
from tokstat.trim.selection import Selector
from tokstat.trim.usage import count_usage

RECORD_FILE = "trimming.json"
HELD_OUT_SEGMENTS = 2000
_MEASURES = ("tokens", "tokens_per_word", "lost_character_rate")


def trim_tokenizer(
    base: TokenizerSpec,
    corpus: CorpusSpec,
    output: str | Path,
    *,
    languages: str | Sequence[str] | None = None,
    tokens: int | None = None,
    held_out: CorpusSpec = None,
    held_out_languages: str | Sequence[str] | None = None,
    pattern: str | None = None,
    force: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Result:
    """Cut a tokenizer down to the tokens that a corpus needs. `export_checkpoint` then gives it to the model.

    Args:
        base: The tokenizer to trim: anything that `load_tokenizer` takes.
        corpus: The text whose tokens stay: anything that `open_corpus` reads.
        output: The folder to write, which transformers' `AutoTokenizer` loads.
        languages: The languages of `corpus` to use, or the language of a text that names none.
        tokens: The most tokens to keep. By default all that the corpus uses stay, so it is cut as before.
        held_out: The corpus to measure fertility on. By default a part of `corpus` is used.
        held_out_languages: The languages of `held_out` to measure. The default is all of them for your own text, and
            those of `corpus` for a named one.
        pattern: The split pattern, if `base` is a rank file that the catalog does not know.
        force: Replace the files that tokstat wrote in `output` before.
        **reading: How to read the corpus: `column`, `lang_column`, `encoding`, `parallel`, `normalize`, `limit`,
            `sample` and `seed` (see `ReadingOptions`). The seed also chooses the held-out text.

    Returns:
        A row for each language, with its fertility on held-out text before and after. `details` has the sizes.
    """
    if not corpus:
        raise TokstatError("trim needs text. Give --corpus PATH, or --corpus LANG=PATH for each language.")
    check_held_out_options(held_out, held_out_languages, corpus)
    output, options = expand_home(output), Reading(**reading)
    check_folder(output, force)
    given, opened = load_tokenizer(base, pattern), open_corpus(corpus, languages, options)
    check_renumberable(given)
    check_single_words(given)
    other = open_held_out(held_out, held_out_languages, HELD_OUT_SEGMENTS, opened, languages) if held_out else None
    inputs = [*opened.paths, *(other.corpus.paths if other else ()), *filter(None, [given.source.path])]
    protect_inputs(output, inputs)

    with auto_encoder() as auto, new_folder(output, force, inputs) as folder:
        conventions = read_conventions(given, auto)
        if conventions.model:
            conventions.model.check_can_grow()
        whole = with_every_id(convert(given, conventions), conventions)
        selector = Selector(whole, _ids_the_model_uses(conventions))
        selector.check_size(tokens)
        usage = count_usage(opened, whole)
        kept = selector.choose(usage.counts, tokens)
        trimmed, moved = _only(whole, kept), {old: new for new, old in enumerate(kept)}
        own_texts = [text for texts in usage.held_out.values() for text in texts]
        expected = _expected(whole, trimmed, moved, own_texts)
        write_renumbered(trimmed, whole, conventions, moved, folder, auto, expected)

        # The tokenizer keeps the tokens of the held-out part too, so that part is measured on one that does not.
        measured = trimmed if other else _only(whole, selector.choose(usage.counts_without_held_out, tokens))
        texts = {batch.language: batch.texts for batch in other.batches} if other else usage.held_out
        rows = [_row(language, found, whole, measured) for language, found in texts.items()]
        signature = sign(
            tokenizers=[given.renamed(Path(given.name).name if Path(given.name).exists() else given.name)],
            corpus=opened.name,
            corpus_hash=usage.corpus_hash,
            **other.signature() if other else {"held_out_hash": hash_texts(own_texts)},
            tokens=tokens,
            words="unicode",
            reading=options,
        )
        is_exact = all(id in moved for id in usage.counts.nonzero()[0].tolist())
        details = _sizes(whole, len(kept), len(selector.fixed), conventions) | {"keeps_corpus_cut": is_exact}
        view = _view(rows, other.corpus.title if other else None)
        result = Result(rows, signature, [view], _summary(details, tokens, output, conventions), details)
        (folder / RECORD_FILE).write_bytes(result.render("json").encode())
    if missing := [row["language"] for row in rows if not row["words"]]:
        notice(f"Too little text to hold any out, so fertility is unknown for {', '.join(missing)}.")
    return result.read_from(inputs)


def _ids_the_model_uses(conventions: Conventions) -> set[int]:
    """The ids that the model's configs name, and those that its chat template writes."""
    model, ids = conventions.model, set(conventions.observed.get("chat_ids", ()))
    if not conventions.observed and (conventions.config.get("chat_template") or (model and model.names(*TEMPLATES))):
        notice(
            "the words of the chat template are kept only if the corpus has them, since the template could not be run: "
            f"{conventions.unobserved or 'the base is not a folder'}."
        )
    return ids | (model.reserved_ids().keys() if model else set())


def _only(whole: JsonTokenizer, kept: Sequence[int]) -> JsonTokenizer:
    moved = {old: new for new, old in enumerate(kept)}
    return JsonTokenizer(whole.source, framed_like(renumber(whole.document, kept), whole.document, moved))


def _expected(
    whole: JsonTokenizer, trimmed: JsonTokenizer, moved: Mapping[int, int], own_texts: list[str]
) -> list[tuple[str, list[int]]]:
    """Texts to check the written file on, with their ids. If all of a text's tokens stay, it must be cut as before."""
    texts = [*probe_texts(None, whole), *own_texts[:: len(own_texts) // 500 + 1]]
    unk, expected = whole.vocabulary.unk_id, []
    for text, before, after in zip(texts, whole.ids(texts).tolist(), trimmed.ids(texts).tolist(), strict=True):
        is_kept = all(id in moved and id != unk for id in before)
        expected.append((text, [moved[id] for id in before] if is_kept else after))
    return expected


def _row(language: str, texts: list[str], before: Tokenizer, after: Tokenizer) -> Row:
    figures: list[Row] = [dict.fromkeys(["words", *_MEASURES])] * 2
    if texts:
        batch = Batch(language, texts, "the held-out text")
        words = find_words(batch, "unicode")
        counted = count_text(words, 0)
        figures = [cost(counted, count_tokens(words, encode(one, batch), 0), "unicode") for one in (before, after)]
    old, new = figures
    return {
        "language": language,
        "segments": len(texts),
        "words": new["words"],
        **{f"base_{name}": old[name] for name in _MEASURES},
        **{name: new[name] for name in _MEASURES},
        "token_change": ratio(new["tokens"] - old["tokens"], old["tokens"]) if texts else None,
    }


def _sizes(whole: Tokenizer, size: int, fixed: int, conventions: Conventions) -> dict[str, Any]:
    """Count the parameters from the config, which has the embedding's width and says if there is a separate head."""
    config = conventions.model.config if conventions.model else {}
    text, before = text_config(config), len(whole.vocabulary.pieces)
    width = embedding_width(config)
    matrices = 2 if config.get("tie_word_embeddings", text.get("tie_word_embeddings")) is False else 1
    saved = (before - size) * width * matrices if width else None
    return {"base_vocab_size": before, "vocab_size": size, "fixed_tokens": fixed, "parameters_saved": saved}


def _view(rows: list[Row], corpus: str | None) -> View:
    columns = [
        LANGUAGE,
        Column("words", "words", ","),
        Column("tokens/word before", "base_tokens_per_word", ".3f"),
        Column("after", "tokens_per_word", ".3f"),
        Column("change", lambda row: UNKNOWN if row["token_change"] is None else f"{row['token_change']:+.2%}"),
    ]
    if any(row["lost_character_rate"] for row in rows):
        columns += [Column("lost before", "base_lost_character_rate", "%"), Column("after", "lost_character_rate", "%")]
    notes = [
        "The held-out text is a part of the corpus, measured as if its own tokens had not been counted. For text of "
        "another kind, add --held-out."
    ]
    return View(f"Fertility on {corpus or 'held-out text'}", columns, rows, [] if corpus else notes)


def _summary(details: Mapping[str, Any], asked: int | None, output: Path, conventions: Conventions) -> list[str]:
    before, size, saved = details["base_vocab_size"], details["vocab_size"], details["parameters_saved"]
    lines = [
        f"Kept {size:,} of {before:,} tokens in {output}. {details['fixed_tokens']:,} of them stay for any corpus: "
        "the special tokens, those of a chat template, and those needed to encode any text.",
        f"The model will have about {saved:,} fewer parameters."
        if saved is not None
        else f"The model will have {before - size:,} fewer embedding rows.",
        "The corpus is cut into the same tokens as before."
        if details["keeps_corpus_cut"]
        else "The corpus's rarest tokens were dropped, so the model's outputs will change on text that had them.",
    ]
    if asked and size < asked:
        lines.append(f"The corpus needs fewer than the {asked:,} tokens that --tokens allows.")
    if conventions.model and is_untrained(conventions.model):
        return [*lines, f"{conventions.model.name} is an untrained export. Tune it, and export this onto the result."]
    model = conventions.model and (conventions.model.repository or conventions.model.name)
    command = shlex.join(["tokstat", "export", str(output), "--model", model or "MODEL", "-o", f"{output}-model"])
    return [*lines, f"Next: `{command}`."]
