"""The check that a plan's `pieces`, from which embeddings are made, spell its tokens."""

from collections.abc import Container, Mapping

from tokstat.errors import TokstatError
from tokstat.extend.plan import NewToken, Plan
from tokstat.extend.stages import extendable, plain_pieces
from tokstat.tokenizer.base import Tokenizer


def check_spelling(plan: Plan, tokenizer: Tokenizer) -> None:
    """Refuse a plan whose pieces or parents spell another text. `tokenizer` is the plan's base, or that extended."""
    vocabulary = tokenizer.vocabulary
    plain, new = plain_pieces(extendable(tokenizer)), {token.id: token.piece for token in plan.tokens}
    # Fallback bytes cannot merge, but they do spell a character that the base lacks.
    fallback = {
        id: piece for id, piece in enumerate(vocabulary.pieces) if len(piece) == 1 and not vocabulary.special[id]
    }
    old = {id: piece for id, piece in (fallback | plain).items() if id not in new}
    known, every = {piece for id, piece in plain.items() if id not in new}, old | new
    goes_on = b"##" if tokenizer.algorithm == "wordpiece" else b""
    for token in plan.tokens:
        merged = b"".join(every.get(id, b"") for id in token.parents) if token.parents else token.piece
        if merged != token.piece or not _is_spelled(token, old, known, vocabulary.unk_id, goes_on):
            raise TokstatError(
                f"the plan is damaged: the {'pieces' if merged == token.piece else 'parents'} of token {token.id} do "
                f"not spell {token.text!r} under {tokenizer.name}. Run `tokstat extend` again."
            )


def _is_spelled(
    token: NewToken, old: Mapping[int, bytes], known: Container[bytes], unk_id: int | None, goes_on: bytes
) -> bool:
    """UNK stands for one character that the base lacks. `goes_on` marks each piece after a word's first."""
    rest = token.piece
    for id in token.pieces:
        if id == unk_id:
            mark = goes_on if rest.startswith(goes_on) else b""
            piece = mark + rest.removeprefix(mark).decode(errors="ignore")[:1].encode()
        else:
            piece = old.get(id, b"")
        if piece in (b"", goes_on) or not rest.startswith(piece) or (id == unk_id and piece in known):
            return False
        rest = goes_on + rest.removeprefix(piece)
    return rest == goes_on
