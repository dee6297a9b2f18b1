"""A plan applied to a tokenizer of any format."""

import json
from collections.abc import Mapping
from pathlib import Path

from tokstat.errors import TokstatError
from tokstat.extend.conventions import MAX_GAP, Conventions, read_conventions
from tokstat.extend.conversion import convert
from tokstat.extend.fit import check_spelling
from tokstat.extend.formats import ranks, sentencepiece, tokenizer_json
from tokstat.extend.plan import PLAN_FILE, Plan, base_location, fingerprint
from tokstat.extend.stages import Extendable, extendable, plain_pieces, splits_at_spaces
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.ranks import RankTokenizer, write_ranks
from tokstat.tokenizer.sentencepiece import SentencePieceTokenizer
from tokstat.tokenizer.tokenizer_json import JsonTokenizer

FILENAMES = {
    "sentencepiece": "tokenizer.model",
    "tokenizer.json": "tokenizer.json",
    "ranks": "tokenizer.tiktoken",
    "tekken": "tekken.json",
}


def check_options(base: Extendable, phrases: bool, replacing: bool) -> None:
    if phrases and splits_at_spaces(base):
        raise TokstatError(
            f"--phrases cannot work with {base.name}: its pre-tokenizer cuts text at spaces, so no token can span "
            "words, and changing that would change the ids of other text. Extend it without --phrases."
        )
    if replacing and isinstance(base, RankTokenizer):
        raise TokstatError(
            f"--replace cannot work with {base.name}: in a rank file an id is also the merge priority, so a reused "
            "id would pre-empt the base's merges. Leave --replace out, or extend the model's tokenizer.json."
        )


def _pieces_from(base: Extendable, first: int) -> set[bytes]:
    """Spelled as in a plan."""
    pieces = base.vocabulary.pieces
    plain = plain_pieces(base) if first < len(pieces) and base.algorithm == "wordpiece" else {}
    return {plain.get(id, pieces[id]) for id in range(first, len(pieces))}


def check_fit(plan: Plan, tokenizer: Tokenizer, conventions: Conventions) -> Extendable:
    """Refuse a tokenizer with another vocabulary than the plan's base, or one that has taken the plan's ids."""
    base = extendable(tokenizer)
    again = f"Run `tokstat extend --base {base.name}`"
    if base.algorithm != plan.base.algorithm or fingerprint(base, plan.base.size) != plan.base.fingerprint:
        if Path(earlier := base_location(plan.base), PLAN_FILE).is_file():
            again += f", or export the extension {earlier} first and this one onto the result"
        raise TokstatError(
            f"the plan does not fit {base.name}: it was learned on {plan.base.name}, whose tokens or ids differ. "
            f"{again}."
        )
    check_spelling(plan, base)
    later = _pieces_from(base, plan.base.size)
    if twice := next((token for token in plan.tokens if token.piece in later), None):
        raise TokstatError(f"{base.name} has been extended, and already has the plan's token {twice.text!r}. {again}.")
    check_options(base, plan.phrases, plan.replacing)
    if plan.replacing:
        plain = plain_pieces(base)
        if wrong := next((token for token in plan.tokens if plain.get(token.id) != token.replaces), None):
            raise TokstatError(f"{base.name} has other uses for id {wrong.id}, which the plan replaces. {again}.")
        _check_reserved(plan, conventions)
        return base
    ids, free = [token.id for token in plan.tokens], conventions.first_free_id
    if min(ids) < conventions.size:
        raise TokstatError(
            f"the plan's ids begin at {min(ids):,} and collide with those of {base.name}, whose first free id is "
            f"{free:,}. {again}, or move the plan with `tokstat extend --plan FOLDER --first-id {free}`."
        )
    if plan.size - free - len(ids) > MAX_GAP:
        raise TokstatError(f"the plan's ids would leave over {MAX_GAP:,} ids of {base.name} unused. {again}.")
    _check_reserved(plan, conventions)
    return base


def _check_reserved(plan: Plan, conventions: Conventions) -> None:
    if not (model := conventions.model):
        return
    reserved = model.reserved_ids()
    if taken := next((token.id for token in plan.tokens if token.id in reserved), None):
        moved = f"move the plan with `tokstat extend --plan FOLDER --first-id {max(reserved) + 1}`"
        raise TokstatError(
            f"the plan gives id {taken:,} to a new token, and {model.name} uses it as {reserved[taken]}. "
            f"To fix that, {'extend it without --replace' if plan.replacing else moved}."
        )


def extended(plan: Plan, base: Extendable, names: Mapping[int, str] | None = None) -> Extendable:
    """The extended tokenizer, in memory, with `names` for the ids it skips. The caller knows that the plan fits."""
    if isinstance(base, RankTokenizer):
        return ranks.extend(plan, base)
    # Every id gets a token, so that the vocabulary's length is the number of embedding rows.
    pieces, new = base.vocabulary.pieces, {token.id for token in plan.tokens}
    gaps = [id for id in range(plan.size) if (id >= len(pieces) or not pieces[id]) and id not in new]
    named = {id: name for name, id in base.source.special_tokens.items()} | dict(names or {})
    reserved = {id: named.get(id, f"<|unused_{id}|>") for id in gaps}
    if isinstance(base, SentencePieceTokenizer):
        return sentencepiece.extend(plan, base, reserved)
    return tokenizer_json.extend(plan, base, reserved)


def as_json(base: Extendable) -> JsonTokenizer:
    """The same tokenizer as a tokenizer.json."""
    return convert(base, read_conventions(base))


def write_tokenizer(tokenizer: Extendable, folder: Path, filename: str | None = None) -> Path:
    path = folder / (filename or FILENAMES[tokenizer.format])
    if isinstance(tokenizer, SentencePieceTokenizer):
        path.write_bytes(tokenizer.content)
    elif isinstance(tokenizer, JsonTokenizer):
        path.write_bytes(json.dumps(tokenizer.document, ensure_ascii=False).encode())
    elif tokenizer.format == "tekken":
        path.write_bytes(json.dumps(ranks.tekken_document(tokenizer), ensure_ascii=False).encode())
    else:
        path.write_bytes(write_ranks(tokenizer.ranks))
        # A rank file says neither how text is split nor where the special ids are.
        settings = {"version": 1, "pat_str": tokenizer.pattern, "special_tokens": tokenizer.special_tokens}
        (folder / "tiktoken.json").write_bytes(json.dumps(settings, indent=2).encode())
    return path


def apply_plan(plan: Plan, base: Tokenizer, folder: Path, filename: str | None = None) -> Path:
    """Write the extended tokenizer into `folder` in the format of `base`, which may be any file that the plan fits."""
    conventions = read_conventions(extendable(base))
    return write_tokenizer(extended(plan, check_fit(plan, base, conventions), conventions.names), folder, filename)
