"""`tokstat vocab`: what each vocabulary holds, what they share, and how much of them a corpus uses."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations
from typing import Literal, Unpack

import numpy as np

from tokstat.characters import COMMON, MIXED, SCRIPTS
from tokstat.commands.analysis import Section, check_only, input_paths, join_sections, open_inputs
from tokstat.corpus import CorpusSpec, ReadingOptions
from tokstat.errors import TokstatError
from tokstat.languages import scripts_of
from tokstat.measure.counting import DetailedCounts, count_in_detail
from tokstat.measure.metrics import Row, is_lossy, jensen_shannon, overlap, utilisation, vocabulary_size
from tokstat.measure.signature import sign
from tokstat.measure.survey import Engine, Survey, survey
from tokstat.measure.vocabulary import (
    BYTE,
    KINDS,
    PARTIAL,
    SPECIAL,
    token_kinds,
    token_texts,
    unbuilt_ids,
)
from tokstat.progress import progress
from tokstat.render.notes import LANGUAGE, TOKENIZER, lossy_notes, spoken_names
from tokstat.render.pieces import spell_text
from tokstat.render.views import FEW_LANGUAGES, Column, View, label, share
from tokstat.result import Result
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.loading import TokenizerSpecs, load_tokenizers

Table = Literal["sizes", "scripts", "overlap", "usage", "divergence", "unreachable", "whole-word"]
_Kinds = Callable[[Tokenizer], Counter[str]]
_FEW_TOKENS = 100
"""A script with fewer tokens than this in every vocabulary gets no line of its own in the overview."""


def vocab(
    languages: str | Sequence[str] | None = None,
    tokenizers: TokenizerSpecs | None = None,
    corpus: CorpusSpec = None,
    *,
    only: Table | None = None,
    pattern: str | None = None,
    engine: Engine = "auto",
    cluster: str | None = None,
    **reading: Unpack[ReadingOptions],
) -> Result:
    """Describe each vocabulary: its kinds of token, its scripts, its overlap with the others, and its use on a corpus.

    Args:
        languages: Codes or English names, as a list or with commas between, or "all". With neither these nor a
            corpus, no text is measured.
        tokenizers: Aliases, Hub ids, folders, files or tokenizer objects: one, a list, or a dictionary by name.
        corpus: A corpus's name, a path or texts, in any form that `compare` takes. FLORES-200 devtest by default.
        only: Return just one table, in full, as the result's rows: "sizes", "scripts", "overlap", "usage",
            "divergence", "unreachable" or "whole-word". The last two, which list tokens, are given only in this way.
        pattern: The split pattern of a rank file that tokstat does not know, or an alias that has the same pattern.
        engine: "auto" encodes each distinct word once, where that is exact. "reference" encodes every segment whole.
        cluster: The address of a Dask scheduler whose workers should do the counting.
        **reading: How to read the corpus: `column`, `lang_column`, `encoding`, `parallel`, `normalize`, `limit`,
            `sample` and `seed`, as in `compare`.

    Returns:
        A result with one row for each tokenizer. Its `details` hold the tables `scripts` and `overlap`, and, if text
        was measured, `usage` and `divergence`.
    """
    check_only(only, Table)
    found = None
    if corpus is None and not languages and only in ("usage", "divergence"):
        raise TokstatError(f"{only} is measured on text. Add --lang or --corpus.")
    if (corpus is not None or languages) and only in (None, "usage", "divergence"):
        opened, loaded, failures = open_inputs(languages, tokenizers, corpus, pattern, reading)
        found = survey(opened, loaded, count_in_detail, "whitespace", engine, cluster)
    else:
        loaded, failures = load_tokenizers(tokenizers, pattern)
    kinds: _Kinds = cache(_count_kinds)
    wanted = {script for code in (found.languages if found else ()) for script in scripts_of(code)}
    builders: dict[str, Callable[[], Section]] = {
        "sizes": lambda: _sizes(loaded, kinds),
        "scripts": lambda: _scripts(loaded, kinds, set(SCRIPTS) if only else wanted),
        "overlap": lambda: _overlap(loaded, "An overlap needs two tokenizers." if only else ""),
    }
    if only in ("unreachable", "whole-word"):
        builders[only] = lambda: _unbuilt(loaded, whole_word=only == "whole-word")
    if found:
        builders |= {"usage": lambda: _usage(found), "divergence": lambda: _divergence(found, abridge=not only)}
        signature = {name: fact for name, fact in found.signature().items() if name != "words"}
    else:
        signature = sign(tokenizers=loaded)
    sections = {name: build() for name, build in builders.items() if only in (None, name)}
    if only in ("overlap", "divergence") and not sections[only].rows:
        raise TokstatError(sections[only].if_empty)
    result = join_sections(sections, signature, found.corpus.credit if found else None, failures)
    return result.read_from(input_paths(loaded, found.corpus if found else None))


def _count_kinds(tokenizer: Tokenizer) -> Counter[str]:
    return Counter(dict(zip(KINDS, np.bincount(token_kinds(tokenizer), minlength=len(KINDS)).tolist(), strict=True)))


def _sizes(tokenizers: Sequence[Tokenizer], kinds: _Kinds) -> Section:
    rows: list[Row] = []
    with progress("testing tokens", len(tokenizers), "tokenizer") as advance:
        for tokenizer in tokenizers:
            unbuilt = unbuilt_ids(tokenizer)
            rows.append(
                {
                    "tokenizer": tokenizer.name,
                    "algorithm": tokenizer.algorithm,
                    "vocabulary_size": vocabulary_size(tokenizer.vocabulary),
                    **{f"{kind}_tokens": kinds(tokenizer)[kind] for kind in (SPECIAL, BYTE, PARTIAL)},
                    "unreachable_tokens": None if unbuilt is None else len(unbuilt.unreachable),
                    "whole_word_only_tokens": None if unbuilt is None else len(unbuilt.whole_word_only),
                    "looks_up_words": tokenizer.looks_up_words,
                }
            )
            advance(1)
    notes = [
        "Partial: several bytes that begin or end inside a character.",
        "Unreachable: even the token's own text is not encoded as that token; --only unreachable lists them.",
    ]
    if names := [row["tokenizer"] for row in rows if row["unreachable_tokens"] is None]:
        notes.append(f"Unreachable tokens cannot be found for this kind of tokenizer: {', '.join(names)}.")
    counts = [Column(kind, f"{kind}_tokens", ",") for kind in (SPECIAL, BYTE, PARTIAL, "unreachable")]
    if any(row["whole_word_only_tokens"] for row in rows):
        counts.append(Column("whole word only", "whole_word_only_tokens", ","))
        notes.append(
            "Whole word only: no merge builds the token, but a whole word that equals it is looked up; "
            "--only whole-word lists them."
        )
    columns = [TOKENIZER, label("algorithm", "algorithm"), Column("size", "vocabulary_size", ","), *counts]
    return Section(rows, View("Vocabularies", columns, rows, notes))


def _scripts(tokenizers: Sequence[Tokenizer], kinds: _Kinds, wanted: set[str]) -> Section:
    """Count each vocabulary's tokens by script. In the view, rare scripts share one line unless they are `wanted`."""
    counts = [kinds(tokenizer) for tokenizer in tokenizers]
    rows = [
        {"tokenizer": tokenizer.name, "script": script, "tokens": tokens}
        | {"share": tokens / vocabulary_size(tokenizer.vocabulary)}
        for tokenizer in tokenizers
        for script, tokens in kinds(tokenizer).most_common()
        if tokens and script in SCRIPTS
    ]
    total = sum(counts, Counter[str]())
    present = [script for script, _ in total.most_common() if script in SCRIPTS]
    if wanted != set(SCRIPTS):  # a language's own script is shown even where it has no token
        present += sorted(wanted.intersection(SCRIPTS).difference(present))
    rare = [script for script in present if script not in wanted and max(c[script] for c in counts) < _FEW_TOKENS]
    groups = {script: [script] for script in present if script not in rare or len(rare) == 1}
    notes = [
        f"{COMMON}: no letters. {MIXED}: letters of several scripts. Special, byte and partial tokens are left out."
    ]
    if len(rare) > 1:
        groups[f"{len(rare)} others"] = rare
        notes.append("--only scripts lists every script.")
    lines: list[Row] = [
        {"script": name} | {str(at): sum(count[script] for script in group) for at, count in enumerate(counts)}
        for name, group in groups.items()
    ]
    columns = [label("script", "script"), *(Column(each.name, str(at), ",") for at, each in enumerate(tokenizers))]
    return Section(rows, View("Tokens by script", columns, lines, notes))


def _overlap(tokenizers: Sequence[Tokenizer], if_empty: str) -> Section:
    texts = {tokenizer.name: token_texts(tokenizer) for tokenizer in tokenizers if len(tokenizers) > 1}
    rows = [
        {"tokenizer": first, "other": second} | overlap(texts[first], texts[second])
        for first, second in combinations(texts, 2)
    ]
    columns = [
        label("first", "tokenizer"),
        label("second", "other"),
        Column("shared", "shared_tokens", ","),
        share("of first", "share_of_tokenizer"),
        share("of second", "share_of_other"),
        Column("Jaccard", "jaccard", ".3f"),
    ]
    note = "Tokens are shared if they stand for the same bytes. Special tokens are left out."
    return Section(rows, View("Overlap", columns, rows, [note]), if_empty)


def _unbuilt(tokenizers: Sequence[Tokenizer], whole_word: bool) -> Section:
    """List the unreachable tokens, or those that are reached only by looking up a whole word."""
    rows = []
    for tokenizer in tokenizers:
        if (unbuilt := unbuilt_ids(tokenizer)) is None:
            raise TokstatError(
                f"{tokenizer.name}: unreachable tokens cannot be found for this kind of tokenizer. "
                "Leave it out of --tokenizers."
            )
        ids = unbuilt.whole_word_only if whole_word else unbuilt.unreachable
        texts = (tokenizer.vocabulary.pieces[id_].decode(errors="backslashreplace") for id_ in ids)
        rows += [{"tokenizer": tokenizer.name, "id": id_, "text": text} for id_, text in zip(ids, texts, strict=True)]
    columns = [Column("id", "id"), label("text", lambda row: spell_text(row["text"]))]
    if whole_word:
        view = View("Tokens that are reached only as whole words", columns, rows, group=TOKENIZER)
        return Section(rows, view, "No token depends on the lookup of whole words.")
    return Section(rows, View("Unreachable tokens", columns, rows, group=TOKENIZER), "Every token is reachable.")


def _is_lossy(found: Survey[DetailedCounts], language: str, tokenizer: str) -> bool:
    counts = found.counts[language]
    return is_lossy(counts.by_tokenizer[tokenizer].lost_characters, counts.text.visible)


def _usage(found: Survey[DetailedCounts]) -> Section:
    rows = []
    for language in found.languages:
        for tokenizer in found.tokenizers:
            counts = found.counts[language].by_tokenizer[tokenizer.name]
            rows.append(
                {"tokenizer": tokenizer.name, "language": language, "tokens": counts.tokens}
                | utilisation(counts.ids, tokenizer.vocabulary)
                | {"lossy": _is_lossy(found, language, tokenizer.name)}
            )
    columns = [
        TOKENIZER,
        Column("tokens", "tokens", ","),
        Column("distinct", "tokens_used", ","),
        share("vocabulary used", "vocabulary_utilisation"),
    ]
    notes = ["The share used grows with the amount of text.", *lossy_notes(rows)]
    return Section(rows, View(f"Vocabulary used in {found.title}", columns, rows, notes, LANGUAGE))


def _divergence(found: Survey[DetailedCounts], abridge: bool) -> Section:
    """Compare each pair of languages. With `abridge` and many languages, the view has only each one's nearest."""
    languages = found.languages
    rows: list[Row] = []
    nearest: list[Row] = []
    any_lossy = False
    for name in (tokenizer.name for tokenizer in found.tokenizers if len(languages) > 1):
        matrix = jensen_shannon([found.counts[code].by_tokenizer[name].ids for code in languages])
        # Two languages whose text is lost would look alike, since both are mostly UNK.
        lossy = [_is_lossy(found, code, name) for code in languages]
        matrix[lossy, :] = matrix[:, lossy] = np.nan
        any_lossy |= any(lossy)
        closest = np.argsort(matrix + 2 * np.eye(len(matrix)), axis=1, kind="stable")[:, 0].tolist()
        known = [(a, b) for a, b in enumerate(closest) if a != b and not np.isnan(matrix[a, b])]
        for table, pairs in ((rows, combinations(range(len(languages)), 2)), (nearest, known)):
            table += [
                {"tokenizer": name, "language": languages[a], "other": languages[b]}
                | {"divergence": None if np.isnan(matrix[a, b]) else float(matrix[a, b])}
                for a, b in pairs
            ]
    abridged, names = abridge and len(languages) > FEW_LANGUAGES, spoken_names(languages)
    columns = [
        label("language", lambda row: names[row["language"]]),
        label("nearest" if abridged else "other", lambda row: names[row["other"]]),
        Column("divergence", "divergence", ".3f"),
    ]
    notes = ["Of token frequencies, in bits: 0 if they are the same, 1 if no token is shared."]
    if any_lossy:
        notes.append("There is no divergence for a language under a tokenizer that loses over 1% of its characters.")
    if abridged:
        notes.append("--only divergence lists every pair.")
    view = View(f"Jensen-Shannon divergence in {found.title}", columns, nearest if abridged else rows, notes, TOKENIZER)
    return Section(rows, view, "A divergence needs two languages. Add one to --lang or --corpus.")
