"""Reload a written tokenizer and check it against its base, using each format's own library."""

import math
import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from tokstat.characters import COMMON, script_of
from tokstat.errors import TokstatError
from tokstat.extend.auto_tokenizer import SETTINGS
from tokstat.extend.conventions import Conventions
from tokstat.extend.plan import Plan
from tokstat.extend.target import Target
from tokstat.store import sample_lines
from tokstat.tokenizer.base import Source, Tokenizer
from tokstat.tokenizer.formats import load_file
from tokstat.tokenizer.roles import roles_in

_VOCABULARY_PROBES, _NEW_TOKEN_PROBES, _PER_PROBE = 8000, 2000, 16
_EDGES = (" two  spaces,\ttab ", "line\nbreak\n\n", "1234567.89 «»—…“” 😀👍🏽", "f(x) { return x[0]->y; } // it's")
_COMPARED = {
    "roles": "roles",
    "special": "special tokens",
    "single": "the framing of a text",
    "pair": "the framing of a pair",
    "target": "the framing of a target text",
    "padding": "padding",
    "chat_template": "chat templates",
    **{name: name for name in SETTINGS},
}


class VerificationError(TokstatError):
    def __init__(self, path: Path, fault: str, text: str | None = None) -> None:
        example = "" if text is None else f", as on {text[:80]!r}"
        super().__init__(
            f"{path.name} failed its check: {fault}{example}. Nothing was written. "
            "tokstat cannot change this tokenizer safely; please report the command."
        )


@dataclass(frozen=True)
class Verified:
    """One file that passed, with the ids of the texts tried under the base and under the file."""

    path: Path
    tokenizer: Tokenizer
    texts: Sequence[str]
    before: list[list[int]]
    after: list[list[int]]
    checks: list[str]
    drift: list[dict[str, Any]] = field(default_factory=list)
    """For each other script whose ids changed for an accepted reason: how many probe texts did, and why."""


@cache
def _characters_by_script() -> dict[str, list[str]]:
    """Every third code point, and in the large scripts every 29th: some from each run that shares leading bytes."""
    found: dict[str, list[str]] = {}
    for code in [*range(0x21, 0x3400, 3), *range(0x3400, 0x20000, 29)]:
        if chr(code).isprintable():
            found.setdefault(script_of(chr(code)), []).append(chr(code))
    return found


def _main_script(text: str) -> str:
    return next((script for script, _ in Counter(map(script_of, text)).most_common() if script != COMMON), COMMON)


def probe_texts(plan: Plan | None, base: Tokenizer) -> list[str]:
    """Build text in every script: the sample, characters from all of Unicode, and runs of old and of new tokens."""
    shuffler = random.Random(0)

    def some(pieces: Sequence[bytes], count: int) -> Iterator[str]:
        return (piece.decode(errors="ignore") for piece in shuffler.sample(pieces, min(count, len(pieces))))

    groups = {script: list(characters) for script, characters in _characters_by_script().items()}
    for text in some(base.vocabulary.pieces, _VOCABULARY_PROBES):
        groups.setdefault(_main_script(text), []).append(text)
    groups["new"] = list(some([token.piece for token in plan.tokens] if plan else [], _NEW_TOKEN_PROBES))
    texts = [*sample_lines(), *_EDGES]
    for group in groups.values():
        for start in range(0, len(group), _PER_PROBE):
            run = group[start : start + _PER_PROBE]
            texts.append("".join(run) + " " + " ".join(run[:4]))
    return [text for text in texts if text.strip()]


def _check_vocabulary(plan: Plan, base: Tokenizer, written: Tokenizer, path: Path) -> None:
    old, new, planned = base.vocabulary, written.vocabulary, {token.id for token in plan.tokens}
    if len(new.pieces) != max(len(old.pieces), plan.size):
        raise VerificationError(path, f"it has {len(new.pieces):,} ids, and the plan {plan.size:,}")
    # An added token is compared as part of the pipeline. NLLB's `eng_Latn` looks ordinary once the model lists it too.
    added = base.added_ids()
    for id, piece in enumerate(old.pieces):
        same_kind = new.special[id] == old.special[id] or id in added
        if piece and id not in planned and (new.pieces[id] != piece or not same_kind):
            raise VerificationError(path, f"id {id} of the base changed")
    if plan.widened(base).pipeline() != written.pipeline():
        raise VerificationError(path, "its special tokens, normalizer or pre-tokenizer changed")
    for token, ids in zip(plan.tokens, written.encode_pieces([token.piece for token in plan.tokens]), strict=True):
        if ids != [token.id]:
            raise VerificationError(path, f"new token {token.id} is unreachable", token.text)


def _check_texts(plan: Plan, base: Tokenizer, found: Verified) -> list[dict[str, Any]]:
    target, unk = Target(frozenset(plan.scripts)), base.vocabulary.unk_id
    replaced = {token.id for token in plan.tokens if token.replaces is not None}
    steps = {token.id for token in plan.tokens if token.partial}
    changed = [row for row in zip(found.texts, found.before, found.after, strict=True) if row[1] != row[2]]
    decoded = (
        base.decode([row[1] for row in changed]),
        found.tokenizer.decode([r[2] for r in changed]),
    )
    # A wider pattern changes how the base's own merges fall, and so the length to compare with.
    longest = (
        plan.widened(base).ids([row[0] for row in changed]).counts if plan.pattern else [len(r[1]) for r in changed]
    )
    drift = Counter[tuple[str, str]]()
    for (text, before, after), old, new, most in zip(changed, *decoded, longest, strict=True):
        # Where the base gave UNK, a new character restores the text, and may well take more tokens to do so.
        whole, given_up = unk not in before, not replaced.isdisjoint(before)
        if whole and old != new:
            raise VerificationError(found.path, "it decodes to other text than the base", text)
        if whole and base.algorithm == "bpe" and len(after) > most and not given_up:
            raise VerificationError(found.path, "a segment got longer", text)
        if given_up and {*(plan.keep or ()), COMMON}.issuperset(map(script_of, text + old)):
            raise VerificationError(found.path, "text in the kept scripts lost a token", text)
        if target.occurs_in(text) or target.occurs_in(base.normalize(text)):
            continue
        if not given_up and steps.isdisjoint(after):
            raise VerificationError(found.path, "text without the target script changed its ids", text)
        drift[_main_script(text), "replaced tokens" if given_up else "shared byte prefix"] += 1
    probes = Counter(map(_main_script, found.texts)) if drift else Counter()
    return [
        {"script": script, "cause": cause, "changed": count, "probes": probes[script]}
        for (script, cause), count in drift.most_common()
    ]


def verify_file(plan: Plan, base: Tokenizer, path: Path, texts: Iterable[str] | None = None) -> Verified:
    """Reload `path` and check it against `base`, which has the same format. Without `texts`, try `probe_texts`."""
    written = load_file(path, Source(path.name, "", special_tokens=base.special_tokens), base.pattern)
    written.check_extendable()
    _check_vocabulary(plan, base, written, path)
    texts = probe_texts(plan, base) if texts is None else list(texts)
    checks = [
        "base ids, special tokens and normalizer unchanged"
        if plan.pattern
        else "base ids, special tokens, normalizer and pre-tokenizer unchanged",
        "every new token reachable",
        "decoding agrees with the base",
    ]
    if base.algorithm == "bpe":
        longer = "no segment longer than under the wider pattern alone" if plan.pattern else "no segment longer"
        checks.append(f"{longer} in the kept scripts" if plan.replacing else longer)
    found = Verified(path, written, texts, base.ids(texts).tolist(), written.ids(texts).tolist(), checks)
    found.drift.extend(_check_texts(plan, base, found))
    exception = ", apart from the changed probes that are counted by script" if found.drift else ""
    found.checks.append(f"text without the target script keeps its ids{exception}")
    return found


def verify_agreement(first: Verified, second: Verified) -> int:
    """Two files, checked on the same texts, must agree wherever their bases do. Returns on how many texts that is."""
    rows = zip(first.texts, first.before, second.before, first.after, second.after, strict=True)
    comparable = [(text, one, other) for text, base, other_base, one, other in rows if base == other_base]
    differing = [row for row in comparable if row[1] != row[2]]
    scores = first.tokenizer.scores() if differing and first.tokenizer.algorithm == "unigram" else None
    for text, one, other in differing:
        # SentencePiece adds Unigram scores in float32 and tokenizers in float64, so a tie can go either way.
        totals = [sum(scores[id] for id in ids) for ids in (one, other)] if scores is not None else None
        if not totals or not math.isclose(totals[0], totals[1], rel_tol=1e-6):
            raise VerificationError(second.path, f"its ids differ from those of {first.path.name}", text)
    return len(comparable)


def verify_auto_tokenizer(found: Verified, loaded: Mapping[str, Any], named: Mapping[int, str] | None = None) -> None:
    """Check that `AutoTokenizer` loaded the folder, with the ids of its tokenizer.json and of the `named` tokens."""
    if "error" in loaded:
        raise VerificationError(found.path, f"AutoTokenizer cannot load it ({loaded['error']})")
    pieces, special = found.tokenizer.vocabulary.pieces, found.tokenizer.vocabulary.special
    if loaded["size"] < len(pieces):
        raise VerificationError(found.path, f"AutoTokenizer gives it {loaded['size']:,} ids and not {len(pieces):,}")
    for name, token in loaded["added"].items():
        if (id := token["id"]) >= len(pieces):
            moved = (named or {}).get(id) != name
        else:
            moved = special[id] and pieces[id].decode().replace(" ", "▁") != name.replace(" ", "▁")
        if moved:
            raise VerificationError(found.path, f"AutoTokenizer moves {name} to id {id}")
    # AutoTokenizer turns a special token's spelling into that token, while tokstat treats it as text.
    spelled = re.compile("|".join(map(re.escape, loaded["added"])) or "(?!)")
    for text, expected, ids in zip(found.texts, found.after, loaded["ids"], strict=True):
        if ids != expected and not spelled.search(text):
            raise VerificationError(found.path, "AutoTokenizer gives other ids", text)


def verify_conventions(path: Path, conventions: Conventions, loaded: Mapping[str, Any]) -> None:
    """Check that `AutoTokenizer` treats the result like the base, or as the files state if it cannot load the base."""
    if "error" in loaded:
        raise VerificationError(path, f"AutoTokenizer cannot load it ({loaded['error']})")
    expected = conventions.observed or {"roles": roles_in(conventions.config), **asdict(conventions.framing)}
    for key, what in _COMPARED.items():
        if key in expected and expected[key] != loaded.get(key):
            values = f"it has {loaded.get(key)!r:.200}, and the base has {expected[key]!r:.200}"
            raise VerificationError(path, f"under AutoTokenizer, {what} changed: {values}")
    for name, token in expected.get("added", {}).items():
        now = loaded.get("added", {}).get(name, {})
        if token["id"] in conventions.added and any(now.get(key) != token[key] for key in ("id", "special")):
            raise VerificationError(path, f"under AutoTokenizer, {name} is no longer the same token {token['id']}")
