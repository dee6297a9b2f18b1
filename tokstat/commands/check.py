"""`tokstat check`: whether a tokenizer is fit to ship, and what changed since an older one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from tokstat.checks import against as comparing
from tokstat.checks import summary, text, vocabulary
from tokstat.checks.counting import CheckCounts, count_for_checks
from tokstat.checks.embedding import embedding_rows
from tokstat.checks.files import files
from tokstat.checks.findings import CHECKS, Finding, Policy, percentage, spell_limit
from tokstat.checks.probes import same_ids_on_probes
from tokstat.checks.rows import change_rows, finding_row, language_row
from tokstat.checks.settings import same_template, stored_settings
from tokstat.checks.special_ids import same_roles, special_ids
from tokstat.commands.analysis import input_paths, open_inputs
from tokstat.corpus import Corpus, CorpusSpec, ReadingOptions
from tokstat.errors import TokstatError
from tokstat.extend.conventions import model_of
from tokstat.measure.metrics import Row
from tokstat.measure.signature import sign
from tokstat.measure.survey import Engine, Survey, survey
from tokstat.progress import progress
from tokstat.result import Result
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.loading import TokenizerSpec, TokenizerSpecs, load_tokenizers, typed_names
from tokstat.tokenizer.model_folder import TOKENIZER_FILES, ModelFolder

_UNREADABLE = "one of the model's files cannot be read"
_ON_THE_MODEL: dict[str, Callable[[Tokenizer, ModelFolder | None], Finding]] = {
    "files": files,
    "special-ids": special_ids,
    "embedding-rows": embedding_rows,
}
_ON_BOTH_MODELS = {"same-roles": same_roles, "same-template": same_template}


@dataclass(frozen=True, repr=False)
class CheckResult(Result):
    """The result of `check`."""

    @property
    def passed(self) -> bool:
        """Whether every tokenizer loaded and no check failed."""
        return bool(self.details["passed"])


@dataclass(frozen=True)
class _Limits:
    lost: Fraction | None
    increase: Fraction


def check(
    languages: str | Sequence[str] | None = None,
    tokenizers: TokenizerSpecs | None = None,
    corpus: CorpusSpec = None,
    *,
    against: TokenizerSpec | None = None,
    max_increase: str | float = "1%",
    max_lost: str | float | None = None,
    allow: str | Sequence[str] | None = None,
    require: str | Sequence[str] | None = None,
    pattern: str | None = None,
    engine: Engine = "auto",
    cluster: str | None = None,
    **reading: Unpack[ReadingOptions],
) -> CheckResult:
    """Check tokenizers for defects before they ship. A defect raises no error: see the result's `passed`.

    Args:
        languages: Codes or English names, as a list or with commas between, or "all". With neither these nor a
            corpus, the checks on text are skipped.
        tokenizers: Aliases, Hub ids, folders, files or tokenizer objects: one, a list, or a dictionary by name.
        corpus: A corpus's name, a path or texts, in any form that `compare` takes. FLORES-200 devtest by default.
        against: An older tokenizer, to compare each one's tokens, ids and costs with.
        max_increase: How many more tokens a language may take than under `against`. It is a percentage: "1%" and 1
            mean the same.
        max_lost: The percentage of a language's characters that may be lost. By default none, for a tokenizer that
            has byte tokens, and 0.1% for any other.
        allow: The names of checks that are only reported when they would fail.
        require: The names of checks that fail unless they pass, so also when they are skipped or only have a note.
        pattern: The split pattern of a rank file that tokstat does not know, or an alias that has the same pattern.
        engine: "auto" encodes each distinct word once, where that is exact. "reference" encodes every segment whole.
        cluster: The address of a Dask scheduler whose workers should do the counting.
        **reading: How to read the corpus: `column`, `lang_column`, `encoding`, `parallel`, `normalize`, `limit`,
            `sample` and `seed`, as in `compare`.

    Returns:
        A result with a row for each tokenizer and check, and for each language where the check is on text. Its
        `details` hold `passed`, the counts by language in `languages`, and with `against` the tokens in `changes`.
    """
    lost = None if max_lost is None else percentage("--max-lost", max_lost)
    limits = _Limits(lost, percentage("--max-increase", max_increase))
    policy = Policy.of(allow, require, has_old=against is not None)
    if isinstance(tokenizers, Iterator):  # it is read twice
        tokenizers = list(tokenizers)
    if tokenizers is None or (isinstance(tokenizers, list | tuple) and not tokenizers):
        raise TokstatError("there is no tokenizer to check. Name it with --tokenizers.")
    has_text = corpus is not None or bool(languages)
    if against is not None and not has_text:
        raise TokstatError("--against compares what a text costs. Add --lang or --corpus.")
    old = None if against is None else _load_old(against, pattern)
    loaded, failures = _load(tokenizers, pattern)
    if old and old.name in (tokenizer.name for tokenizer in loaded):
        old = old.renamed(f"{old.name} (old)")

    opened, found, stopped = None, None, None
    if has_text and loaded:
        opened, _, _ = open_inputs(languages, loaded, corpus, pattern, reading)
        try:
            found = survey(opened, loaded, partial(count_for_checks, old), "whitespace", engine, cluster)
        except TokstatError as error:
            if not any(_stopped_by(tokenizer, str(error)) for tokenizer in loaded):
                raise
            stopped = str(error)
            failures.append(stopped)  # so that --allow cannot pass a run that measured nothing
    rows = _not_loaded(tokenizers, loaded)
    changes: list[Row] = []
    paths: list[Path] = []
    with progress("checking", len(loaded), "tokenizer") as advance:
        for tokenizer in loaded:
            findings, read = _on_model(tokenizer)
            findings += [stored_settings(tokenizer), vocabulary.unreachable(tokenizer), vocabulary.digits(tokenizer)]
            findings += _on_text(tokenizer, found, limits) if found else _without_text(tokenizer, stopped, bool(old))
            if old:
                changed = comparing.vocabulary_changes(old, tokenizer)
                findings += comparing.vocabulary_findings(changed)
                findings += [same_ids_on_probes(changed)] if found else []
                findings += [_on_both_models(name, old, tokenizer) for name in _ON_BOTH_MODELS]
                changes += change_rows(changed)
            findings.sort(key=lambda finding: CHECKS.index(finding.check))
            rows += [finding_row(tokenizer.name, policy.applied(finding)) for finding in findings]
            paths += read
            advance(1)
    everyone = [*loaded, *([old] if old else [])]
    signature = _signature(found, everyone, old, limits, policy)
    result = _result(rows, changes if old else None, found, signature, failures)
    return result.read_from([*input_paths(everyone, opened), *paths])


def _load_old(against: TokenizerSpec, pattern: str | None) -> Tokenizer:
    if isinstance(against, str) and not against.strip(", "):
        raise TokstatError("--against is empty. Name the older tokenizer, or leave the option out.")
    try:
        loaded, failures = load_tokenizers(against, pattern)
    except TokstatError as error:
        raise TokstatError(f"--against: {error}") from error
    if len(loaded) + len(failures) > 1:
        raise TokstatError("--against names several tokenizers. Give one, and the others in --tokenizers.")
    return loaded[0]


def _load(tokenizers: TokenizerSpecs, pattern: str | None) -> tuple[list[Tokenizer], list[str]]:
    """A tokenizer that does not load is a defect like any other, so there is a result even if none loads."""
    try:
        return load_tokenizers(tokenizers, pattern)
    except TokstatError as error:
        return [], str(error).splitlines()


def _not_loaded(tokenizers: TokenizerSpecs, loaded: Sequence[Tokenizer]) -> list[Row]:
    names = {tokenizer.name for tokenizer in loaded}
    missing = [name for name in typed_names(tokenizers) if name not in names]
    return [finding_row(name, Finding("loading", "fail", "it does not load")) for name in missing]


def _on_model(tokenizer: Tokenizer) -> tuple[list[Finding], list[Path]]:
    """Run the checks on the model's files. Also return the local ones, which no output may replace."""
    findings, model = [], None
    for name, run in _ON_THE_MODEL.items():
        try:
            model = model or model_of(tokenizer)
            findings.append(run(tokenizer, model))
        except TokstatError as error:
            findings.append(Finding(name, "fail", _UNREADABLE, example=str(error)))
    return findings, [model.folder / name for name in model.names(*TOKENIZER_FILES)] if model else []


def _on_both_models(check: str, old: Tokenizer, tokenizer: Tokenizer) -> Finding:
    try:
        return _ON_BOTH_MODELS[check](old, model_of(old), tokenizer, model_of(tokenizer))
    except TokstatError as error:
        return Finding(check, "skipped", _UNREADABLE, example=str(error))


def _stopped_by(tokenizer: Tokenizer, error: str) -> bool:
    """Whether the error is the tokenizer's and not the corpus's, as when it lacks both a character and UNK."""
    return f": {tokenizer.name} cannot encode " in error


def _without_text(tokenizer: Tokenizer, stopped: str | None, has_old: bool) -> list[Finding]:
    """`stopped` is the error that ended the pass over the corpus, if there was a corpus."""
    why = "a tokenizer cannot encode the text" if stopped else "there is no text: add --lang or --corpus"
    checks = ("lost-text", "round-trip", "graphemes", *(("cost", "same-ids", "same-round-trip") if has_old else ()))
    findings = [Finding(name, "skipped", why) for name in checks]
    if stopped and _stopped_by(tokenizer, stopped):
        findings[0] = Finding("lost-text", "fail", "it cannot encode the text", example=stopped)
    return findings


def _on_text(tokenizer: Tokenizer, found: Survey[CheckCounts], limits: _Limits) -> list[Finding]:
    has_bytes, is_pre_tokenized = text.spells_bytes(tokenizer), text.has_pre_tokenizer(tokenizer)
    findings = []
    for language in found.languages:
        whole, counts = found.counts[language].text, found.counts[language].by_tokenizer[tokenizer.name]
        own = [
            text.lost_text(whole, counts, limits.lost, has_bytes),
            text.round_trip(whole, counts),
            text.graphemes(counts, is_pre_tokenized),
        ]
        if counts.old:
            own += [comparing.cost(whole, counts, counts.old, limits.increase), comparing.same_ids(whole, counts.old)]
            own.append(comparing.same_round_trip(whole, counts.old))
        findings += [replace(finding, language=language) for finding in own]
    return findings


def _signature(
    found: Survey[CheckCounts] | None,
    tokenizers: Sequence[Tokenizer],
    old: Tokenizer | None,
    limits: _Limits,
    policy: Policy,
) -> dict[str, Any]:
    options = {
        "against": old and old.name,
        "max_increase": old and spell_limit(limits.increase),
        "max_lost": None if limits.lost is None else spell_limit(limits.lost),
        "allow": list(policy.allowed),
        "require": list(policy.required),
    }
    given = {name: value for name, value in options.items() if value}
    if not found:
        return sign(tokenizers=tokenizers, **given)
    signature = replace(found, tokenizers=tokenizers).signature(**given)
    return {name: fact for name, fact in signature.items() if name not in ("words", "resampling")}


def _result(
    rows: list[Row],
    changes: list[Row] | None,
    found: Survey[CheckCounts] | None,
    signature: dict[str, Any],
    failures: list[str],
) -> CheckResult:
    corpus: Corpus | None = found.corpus if found else None
    languages = []
    if found:
        languages = [language_row(found, one.name, code) for one in found.tokenizers for code in found.languages]
    failures = [*failures, *summary.defects(rows)]
    details: dict[str, Any] = {"passed": not failures, "languages": languages}
    if changes is not None:
        details["changes"] = changes
    details["credit"] = (corpus and corpus.credit) or None
    views = summary.views(rows, languages, corpus.title if corpus else None, signature.get("against")) if rows else []
    return CheckResult(rows, signature, views, [summary.verdict(rows, not failures)], details, failures)
