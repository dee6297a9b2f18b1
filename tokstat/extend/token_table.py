"""`tokens.tsv`: a line for each new token, for people to review before they train."""

import csv
import math
from collections.abc import Iterator
from pathlib import Path

from tokstat.escapes import printable, spreadsheet
from tokstat.extend.plan import Plan, counts_without
from tokstat.extend.rarity import find_rare
from tokstat.tokenizer.base import NewToken, Tokenizer

TOKENS_FILE = "tokens.tsv"
NARROW_BELOW = 0.25
"""A token is narrow if it is in less than this share of the documents that as many uses would reach, spread evenly."""
_COLUMNS = ("id", "token", "pieces", "piece_ids", "count", "documents", "language", "flags")


def _shown(piece: bytes) -> str:
    return printable(piece.decode(errors="backslashreplace")).replace(" ", "▁")


def _is_narrow(plan: Plan, token: NewToken, uses: int) -> bool:
    if not (text := plan.counted_in(token)) or not token.documents:
        return False
    return token.documents < NARROW_BELOW * text.documents * -math.expm1(-uses / text.documents)


def narrow_ids(plan: Plan) -> set[int]:
    uses = counts_without(plan.tokens, {token.id for token in plan.tokens})
    return {token.id for token in plan.tokens if _is_narrow(plan, token, uses[token.id])}


def _rows(plan: Plan, base: Tokenizer, train_tokens: int | None) -> Iterator[tuple[object, ...]]:
    narrow, pieces = narrow_ids(plan), base.vocabulary.pieces
    used = {id for token in plan.tokens for id in token.pieces}
    names = {id: _shown(b"##" * base.continues_word(id) + pieces[id]) for id in used}
    for token, is_rare in zip(plan.tokens, find_rare(plan, train_tokens), strict=True):
        flags = {"rare": is_rare, "narrow": token.id in narrow, "partial": token.partial, "required": token.required}
        text = plan.counted_in(token)
        yield (
            token.id,
            spreadsheet(_shown(token.piece)),
            spreadsheet(" ".join(map(names.__getitem__, token.pieces))),
            str(list(token.pieces)),
            token.count,
            token.documents,
            spreadsheet(printable(text.language)) if text else None,
            " ".join(flag for flag, holds in flags.items() if holds),
        )


def write_token_table(plan: Plan, base: Tokenizer, folder: Path, train_tokens: int | None) -> None:
    with (folder / TOKENS_FILE).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(_COLUMNS)
        writer.writerows(_rows(plan, base, train_tokens))
