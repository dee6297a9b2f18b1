"""A plan: the new tokens in the order learned, and the vocabulary that they extend. It fits any file format."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from tokstat import store
from tokstat.errors import TokstatError
from tokstat.extend.whole_words import is_word_pattern, widen
from tokstat.tokenizer.base import NewToken, Tokenizer

PLAN_FILE = "plan.json"
PLAN_VERSION = 2
MAX_PLAN_IDS = 900_000
"""The learner writes each id as one Unicode character, which limits their number."""

# Formats disagree on whether `<unused0>` or `[INST]` is special, and fine-tuned models rename such tokens.
_MARKER = re.compile(rb"<.+>|\[.+\]", re.DOTALL)
_dump = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True)
class Base:
    """The tokenizer that a plan was learned on."""

    name: str
    """As it was typed. A plan may be published, so on disk a path outside the working folder is cut to `.../NAME`."""
    algorithm: str
    size: int
    """One more than its highest id."""
    fingerprint: str
    sha256: str
    """Of the file. Other files with the same fingerprint fit the plan too."""
    cache_key: str | None = None
    """If `name` was shortened: the file in the cache that holds the full path."""


@dataclass(frozen=True)
class Counted:
    """The text of one language that the tokens' counts come from."""

    language: str
    share: float
    """How much of the language's training text it is."""
    weight: float
    """What `--sampling` multiplied its counts by."""
    documents: int
    tokens: int
    """Its length under the extended tokenizer."""


@dataclass(frozen=True)
class Plan:
    base: Base
    tokens: tuple[NewToken, ...]
    language: str | None = None
    scripts: tuple[str, ...] = ()
    """Every new token holds a character of one of these, or is a step toward one."""
    phrases: bool = False
    keep: tuple[str, ...] | None = None
    """With `--replace`, the scripts whose tokens stay; otherwise None."""
    counted_share: float = 1.0
    """How much of the training text the counts come from."""
    pattern: str | None = None
    """With `--whole-words`, the regular expression that the pre-tokenizer tries before the base's own."""
    counted: tuple[Counted, ...] = ()
    """Empty in a plan of version 1."""

    @property
    def replacing(self) -> bool:
        return self.keep is not None

    @cached_property
    def size(self) -> int:
        """One more than the extended vocabulary's highest id."""
        return max(self.base.size, max((token.id + 1 for token in self.tokens), default=0))

    def widened(self, base: Tokenizer) -> Tokenizer:
        """Return `base` with the plan's pattern, and without its tokens."""
        return widen(base, self.pattern, self.scripts) if self.pattern else base

    def apply(self, base: Tokenizer, names: Mapping[int, str] | None = None) -> Tokenizer:
        """Return `base` with the new tokens. `names` names the ids that the plan skips. Call `check_fit` first."""
        return self.widened(base).with_tokens(self.tokens, self.size, names or {})

    def only(self, kept: Sequence[NewToken]) -> Self:
        """Keep these of its tokens, and count as if the other merges were undone."""
        ids = {token.id for token in kept}
        dropped = {token.id: token for token in self.tokens if token.id not in ids}
        counts, longer = counts_without(self.tokens, dropped), Counter[str | None]()
        for id, token in dropped.items():
            longer[token.language] += counts[id] * (len(token.parents or token.pieces) - 1)
        counted = (replace(text, tokens=text.tokens + longer[text.language] + longer[None]) for text in self.counted)
        return replace(self, tokens=tuple(token.recounted(counts[token.id]) for token in kept), counted=tuple(counted))

    def cut(self, tokens: int) -> Self:
        """Keep `tokens` tokens: those that the required words need, and the first others.

        No partial character is left at the end. The result is larger than asked if the required words need more.
        """
        needed = needed_ids(self.tokens)
        others = [token for token in self.tokens if token.id not in needed][: max(0, tokens - len(needed))]
        while others and others[-1].partial:
            others.pop()
        kept = needed | {token.id for token in others}
        return self.only([token for token in self.tokens if token.id in kept])

    def renumbered(self, ids: Iterable[int]) -> Self:
        """Return the same tokens with these ids."""
        new = {token.id: id for token, id in zip(self.tokens, ids, strict=False)}
        if list(new.values()) == [token.id for token in self.tokens]:
            return self

        def moved(token: NewToken) -> NewToken:
            pair = token.parents
            parents = pair and (new.get(pair[0], pair[0]), new.get(pair[1], pair[1]))
            return token.changed(new[token.id], token.count, parents)

        return replace(self, tokens=tuple(map(moved, self.tokens)))

    def followed_by(self, later: "Plan") -> Self:
        """Combine this plan with one that was learned on its result. Raises ValueError if they cannot combine."""
        spelling = {token.id: token.pieces for token in self.tokens}
        scale = self.counted_share / later.counted_share

        def respelled(token: NewToken) -> NewToken:
            pieces = tuple(piece for id in token.pieces for piece in spelling.get(id, (id,)))
            return replace(token, pieces=pieces, count=round(token.count * scale))

        both = replace(
            self,
            tokens=(*self.tokens, *map(respelled, later.tokens)),
            language=",".join(dict.fromkeys(filter(None, [self.language, later.language]))) or None,
            scripts=tuple(sorted({*self.scripts, *later.scripts})),
            phrases=self.phrases or later.phrases,
            pattern="|".join(filter(None, [later.pattern, self.pattern])) or None,
            counted=(),
            keep=self.keep and tuple(script for script in self.keep if script in (later.keep or ())),
        )
        _validate(both)
        return both


def needed_ids(tokens: Sequence[NewToken]) -> set[int]:
    """The required words' tokens, and the new tokens that they are merged from."""
    needed = {token.id for token in tokens if token.required}
    for token in reversed(tokens):
        if token.id in needed:
            needed.update(token.parents or ())
    return needed & {token.id for token in tokens} if needed else needed


def counts_without(tokens: Sequence[NewToken], dropped: Container[int]) -> dict[int, int]:
    """Work out the counts as if the `dropped` merges were undone: each adds its count to its parents'."""
    counts = {token.id: token.count for token in tokens}
    for token in reversed(tokens):
        if token.id in dropped:
            for parent in token.parents or ():
                if parent in counts:
                    counts[parent] += counts[token.id]
    return counts


def fingerprint(tokenizer: Tokenizer, size: int | None = None) -> str:
    """A hash of the ordinary tokens and their ids (below `size`), which is the same in every format of a tokenizer."""
    vocabulary = tokenizer.vocabulary
    entries = (
        b"%d %d %b" % (id, len(piece), piece)
        for id, (piece, special) in enumerate(zip(vocabulary.pieces[:size], vocabulary.special.tolist(), strict=False))
        if not special and not _MARKER.fullmatch(piece)
    )
    return hashlib.sha256(b"".join(entries)).hexdigest()


def describe_base(tokenizer: Tokenizer) -> Base:
    size = len(tokenizer.vocabulary.pieces)
    return Base(tokenizer.name, tokenizer.algorithm, size, fingerprint(tokenizer), tokenizer.source.sha256)


def _without_local_path(base: Base) -> Base:
    """Shorten a path outside the working folder. The full path goes in the cache, where `extend --plan` finds it."""
    if not Path(base.name).is_absolute() and ".." not in Path(base.name).parts:
        return base
    return replace(base, name=f".../{Path(base.name).name}", cache_key=store.remember_path(Path(base.name)))


def base_location(base: Base) -> str:
    """The name or path from which the base was loaded, as far as this machine knows it."""
    return store.recall_path(base.cache_key) or base.name


def write_plan(plan: Plan, folder: Path) -> None:
    """Write one token a line, so that the file can be read, searched and compared."""
    facts = asdict(replace(plan, base=_without_local_path(plan.base), tokens=()))
    head = {"format": "tokstat plan", "version": PLAN_VERSION, **facts}
    del head["tokens"]
    if key := head["base"].pop("cache_key"):
        head["base_cache_key"] = key
    lines = ",\n".join(map(_token_to_json, plan.tokens))
    path = folder / PLAN_FILE
    path.write_bytes(f'{json.dumps(head, indent=1)[:-2]},\n "tokens": [\n{lines}\n]}}\n'.encode())


def read_plan(folder_or_file: str | Path) -> Plan:
    """Read a plan, given its file or the folder that `tokstat extend` wrote."""
    path = Path(folder_or_file)
    path = path / PLAN_FILE if path.is_dir() else path
    try:
        stored = json.loads(path.read_bytes())
    except OSError as error:
        raise TokstatError(f"{path}: {error.strerror}. Name a folder that `tokstat extend` wrote.") from error
    except (ValueError, RecursionError) as error:
        raise TokstatError(f"{path}: not a whole JSON file ({error}). Run `tokstat extend` again.") from error
    if not isinstance(stored, dict) or stored.get("format") != "tokstat plan":
        raise TokstatError(f"{path}: not a plan. Name a folder that `tokstat extend` wrote.")
    if stored.get("version") not in (1, PLAN_VERSION):
        raise TokstatError(
            f"{path}: a plan of version {stored.get('version')}, and this tokstat reads versions 1 and {PLAN_VERSION}. "
            "Update tokstat, or run `tokstat extend` again."
        )
    try:
        plan = Plan(
            Base(**stored["base"], cache_key=stored.get("base_cache_key")),
            tuple(map(_token_from_json, stored["tokens"])),
            stored["language"],
            _names(stored, "scripts"),
            stored["phrases"],
            None if stored["keep"] is None else _names(stored, "keep"),
            float(stored.get("counted_share", 1)),
            stored["pattern"] if stored["version"] > 1 else None,
            tuple(Counted(**text) for text in stored.get("counted", ())),
        )
        _validate(plan)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise TokstatError(f"{path}: the plan is damaged: {cause}. Run `tokstat extend` again.") from error
    return plan


def _names(stored: dict[str, Any], field: str) -> tuple[str, ...]:
    if not isinstance(names := stored[field], list) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"{field} is not a list of names")
    return tuple(names)


def _spell(piece: bytes) -> str | list[int]:
    """Store a piece as text if it is whole characters, and otherwise as a list of bytes."""
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return list(piece)


def _unspell(stored: str | list[int]) -> bytes:
    return stored.encode() if isinstance(stored, str) else bytes(list(stored))


def _token_to_json(token: NewToken) -> str:
    """Formatting the line is faster than encoding a dictionary for each token."""
    line = f'{{"id": {token.id}, "piece": {_dump(_spell(token.piece))}, "pieces": {list(token.pieces)}'
    line += f', "count": {token.count}'
    if token.parents is not None:
        line += f', "parents": {list(token.parents)}'
    if token.score is not None:
        line += f', "score": {_dump(token.score)}'
    if token.replaces is not None:
        line += f', "replaces": {_dump(_spell(token.replaces))}'
    if token.documents is not None:
        line += f', "documents": {token.documents}'
    if token.language is not None:
        line += f', "language": {_dump(token.language)}'
    return line + (', "required": true}' if token.required else "}")


def _token_from_json(stored: dict[str, Any]) -> NewToken:
    return NewToken(
        stored["id"],
        _unspell(stored["piece"]),
        tuple(stored["pieces"]),
        stored["count"],
        tuple(stored["parents"]) if "parents" in stored else None,
        stored.get("score"),
        _unspell(stored["replaces"]) if "replaces" in stored else None,
        stored.get("documents"),
        stored.get("language"),
        stored.get("required", False),
    )


def _is_valid(text: Counted) -> bool:
    numbers = (text.share, text.weight, text.documents, text.tokens)
    return isinstance(text.language, str) and all(0 < number < 2**63 for number in numbers)


def _validate(plan: Plan) -> None:
    base, size = plan.base, plan.base.size
    valid = {
        "base": all(isinstance(text, str) for text in (base.name, base.algorithm, base.fingerprint, base.sha256)),
        "base size": type(size) is int and size > 0,
        "base_cache_key": base.cache_key is None or base.cache_key.isalnum(),
        "language": isinstance(plan.language, str | None),
        "phrases": isinstance(plan.phrases, bool),
        "counted_share": 0 < plan.counted_share < math.inf,
        "pattern": plan.pattern is None or is_word_pattern(plan.pattern, plan.scripts),
        "counted": all(map(_is_valid, plan.counted)),
    }
    if wrong := [field for field, is_valid in valid.items() if not is_valid]:
        raise ValueError(f"its {wrong[0]} is not a valid value")
    if not plan.tokens:
        raise ValueError("it needs at least one token")
    reused = {token.id for token in plan.tokens if token.replaces is not None}
    earlier: set[int] = set()
    for token in plan.tokens:
        parents = token.parents or ()
        numbers = (token.id, token.count, token.documents or 0, *token.pieces, *parents)
        if not all(type(number) is int and number >= 0 for number in numbers):
            raise ValueError(f"token {token.text!r} has an id or count that is not a whole number")
        if not isinstance(token.language, str | None) or not isinstance(token.required, bool):
            raise ValueError(f"token {token.text!r} has a language that is not a name, or required is not true")
        if token.id >= max(size, MAX_PLAN_IDS) or token.count >= 2**63:
            raise ValueError(
                f"token {token.text!r} has an id past the limit of {MAX_PLAN_IDS:,}, or an impossible count"
            )
        if token.id in earlier:
            raise ValueError(f"id {token.id} is used twice")
        if not (token.id < size) == (token.replaces is not None) == plan.replacing:
            raise ValueError(f"token {token.id} must take a free id, or with --replace name the token it replaces")
        if not token.piece or not token.pieces or max(token.pieces) >= size or not reused.isdisjoint(token.pieces):
            raise ValueError(f"token {token.id} is not spelled by pieces of the base")
        if len(parents) not in (0, 2) or any(id not in earlier and (id >= size or id in reused) for id in parents):
            raise ValueError(f"token {token.id} needs two parents that come before it")
        if base.algorithm == "unigram" and not (isinstance(token.score, float) and abs(token.score) < 1e38):
            raise ValueError(f"token {token.id} has no score")
        if base.algorithm != "unigram" and token.score is not None:
            raise ValueError(f"token {token.id} has a score, which only Unigram tokens have")
        earlier.add(token.id)
    if len({token.piece for token in plan.tokens}) < len(plan.tokens):
        raise ValueError("two tokens have the same text")
