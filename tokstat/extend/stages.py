"""The two calls that model/student.py still makes."""

from tokstat.tokenizer.base import Tokenizer


def extendable(tokenizer: Tokenizer) -> Tokenizer:
    tokenizer.check_extendable()
    return tokenizer


def plain_pieces(tokenizer: Tokenizer) -> dict[int, bytes]:
    return tokenizer.plain_pieces()
