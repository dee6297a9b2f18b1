"""`tokens.tsv`: a line for each new token, for people to review before they train."""

import math
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Any

from tokstat.escapes import printable, spreadsheet
from tokstat.extend.plan import Plan, counts_without
from tokstat.extend.rarity import find_rare
from tokstat.tokenizer.base import Tokenizer

TOKENS_FILE = "tokens.tsv"
NARROW_BELOW = 0.25
"""A token is narrow if it is in less than this share of the documents that as many uses would reach, spread evenly."""
_FLAGS = ("rare", "narrow", "partial", "required")
_COLUMNS = ("id", "token", "pieces", "piece_ids", "count", "documents", "language", "flags")


def _shown(piece: bytes) -> str:
    return printable(piece.decode(errors="backslashreplace")).replace(" ", "▁")


def _narrow_ids(plan: Plan) -> set[int]:
    uses, documents = counts_without(plan.tokens, {token.id for token in plan.tokens}), _by_language(plan, "documents")
    return {
        token.id
        for token in plan.tokens
        if token.documents
        and (total := documents.get(token.language))
        and token.documents < NARROW_BELOW * total * -math.expm1(-uses[token.id] / total)
    }


def _by_language(plan: Plan, fact: str) -> dict[str | None, Any]:
    """Look up a fact of the counted text by a token's `language`, which is None if the plan has only one."""
    return {text.language if len(plan.counted) > 1 else None: getattr(text, fact) for text in plan.counted}


def _cell(text: str) -> str:
    """Quote printable text as the csv module does. That module is slow over a whole plan."""
    text = spreadsheet(text)
    return '"' + text.replace('"', '""') + '"' if '"' in text else text


def _lines(plan: Plan, base: Tokenizer, narrow: set[int], train_tokens: int | None) -> Iterator[str]:
    pieces, used = base.vocabulary.pieces, {id for token in plan.tokens for id in token.pieces}
    names = {id: _shown(b"##" * base.continues_word(id) + pieces[id]) for id in used}
    languages = {key: _cell(printable(code)) for key, code in _by_language(plan, "language").items()}
    for token, is_rare in zip(plan.tokens, find_rare(plan, train_tokens), strict=True):
        spelled = _cell(" ".join(map(names.__getitem__, token.pieces)))
        documents = "" if token.documents is None else token.documents
        flags = " ".join(compress(_FLAGS, (is_rare, token.id in narrow, token.partial, token.required)))
        yield (
            f"{token.id}\t{_cell(_shown(token.piece))}\t{spelled}\t{list(token.pieces)}\t{token.count}\t{documents}\t"
            f"{languages.get(token.language, '')}\t{flags}\n"
        )


def write_token_table(plan: Plan, base: Tokenizer, folder: Path, train_tokens: int | None) -> int:
    """Write the file, and return how many tokens are narrow."""
    narrow = _narrow_ids(plan)
    with (folder / TOKENS_FILE).open("w", encoding="utf-8", newline="") as file:
        file.write("\t".join(_COLUMNS) + "\n")
        file.writelines(_lines(plan, base, narrow, train_tokens))
    return len(narrow)
