"""Checks that a plan fits a tokenizer: the same vocabulary, free ids, and pieces that spell each new token."""

from collections.abc import Container, Mapping
from pathlib import Path

from tokstat.errors import TokstatError
from tokstat.extend.conventions import MAX_GAP, Conventions
from tokstat.extend.plan import PLAN_FILE, Plan, base_location, fingerprint
from tokstat.extend.whole_words import cuts_at_spaces
from tokstat.tokenizer.base import NewToken, Tokenizer


def check_spelling(plan: Plan, tokenizer: Tokenizer) -> None:
    """Refuse a plan whose pieces or parents spell another text. `tokenizer` is the base, extended or not."""
    tokenizer.check_extendable()
    vocabulary = tokenizer.vocabulary
    plain, new = tokenizer.plain_pieces(), {token.id: token.piece for token in plan.tokens}
    # Fallback bytes cannot merge, but they do spell a character that the base lacks.
    fallback = {
        id: piece for id, piece in enumerate(vocabulary.pieces) if len(piece) == 1 and not vocabulary.special[id]
    }
    old = {id: piece for id, piece in (fallback | plain).items() if id not in new}
    known, every = {piece for id, piece in plain.items() if id not in new}, old | new
    prefix = b"##" if tokenizer.algorithm == "wordpiece" else b""
    for token in plan.tokens:
        merged = every.get(pair[0], b"") + every.get(pair[1], b"") if (pair := token.parents) else token.piece
        if merged != token.piece or not _is_spelled(token, old, known, vocabulary.unk_id, prefix):
            raise TokstatError(
                f"the plan is damaged: the {'pieces' if merged == token.piece else 'parents'} of token {token.id} do "
                f"not spell {token.text!r} under {tokenizer.name}. Run `tokstat extend` again."
            )


def _is_spelled(
    token: NewToken, old: Mapping[int, bytes], known: Container[bytes], unk_id: int | None, prefix: bytes
) -> bool:
    """Whether the pieces spell the token. UNK stands for one unknown character; `prefix` marks a continuation."""
    if not prefix and unk_id not in token.pieces:
        parts = [old.get(id, b"") for id in token.pieces]
        return all(parts) and b"".join(parts) == token.piece
    rest = token.piece
    for id in token.pieces:
        if id == unk_id:
            mark = prefix if rest.startswith(prefix) else b""
            piece = mark + rest.removeprefix(mark).decode(errors="ignore")[:1].encode()
        else:
            piece = old.get(id, b"")
        if piece in (b"", prefix) or not rest.startswith(piece) or (id == unk_id and piece in known):
            return False
        rest = prefix + rest.removeprefix(piece)
    return rest == prefix


def check_can_replace(base: Tokenizer, replacing: bool) -> None:
    if replacing and not base.can_reuse_ids:
        raise TokstatError(
            f"--replace cannot work with {base.name}: in a rank file an id is also the merge priority, so a reused "
            "id would merge before the base's own tokens. Leave --replace out, or extend the model's tokenizer.json."
        )


def _pieces_from(base: Tokenizer, first: int) -> set[bytes]:
    """The tokens from id `first` on, spelled as in a plan."""
    pieces = base.vocabulary.pieces
    plain = base.plain_pieces() if first < len(pieces) and base.algorithm == "wordpiece" else {}
    return {plain.get(id, pieces[id]) for id in range(first, len(pieces))}


def check_fit(plan: Plan, base: Tokenizer, conventions: Conventions) -> None:
    """Refuse a tokenizer with another vocabulary than the plan's base, or one that has taken the plan's ids."""
    base.check_extendable()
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
    check_can_replace(base, plan.replacing)
    if plan.phrases and cuts_at_spaces(plan.widened(base), plan.scripts):
        raise TokstatError(f"the plan has phrases, and {base.name} cuts text at spaces. {again} without --phrases.")
    if plan.replacing:
        plain = base.plain_pieces()
        if wrong := next((token for token in plan.tokens if plain.get(token.id) != token.replaces), None):
            raise TokstatError(f"{base.name} has other uses for id {wrong.id}, which the plan replaces. {again}.")
        _check_reserved(plan, conventions)
        return
    ids, free = [token.id for token in plan.tokens], conventions.first_free_id
    if min(ids) < conventions.size:
        raise TokstatError(
            f"the plan's ids begin at {min(ids):,} and collide with those of {base.name}, whose first free id is "
            f"{free:,}. {again}, or move the plan with `tokstat extend --plan FOLDER --first-id {free}`."
        )
    if plan.size - free - len(ids) > MAX_GAP:
        raise TokstatError(f"the plan's ids would leave over {MAX_GAP:,} ids of {base.name} unused. {again}.")
    _check_reserved(plan, conventions)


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
