"""A tokenizer.json that was converted from a tekken file. Some of Mistral's have another model's split pattern."""

from tokstat.loaders.tokenizer import Tokenizer
from tokstat.store import sample_lines

_BYTES = [bytes([byte]) for byte in range(256)]
# Where the patterns in use differ: letter case, contractions, digits, slashes and line ends.
_EDGES = ("camelCase HTTPServer it's I'LL 'The' 1234567 a/b.\n/c", " two  spaces \n\n\tend ")


def has_tekkens_layout(tokenizer: Tokenizer) -> bool:
    """Whether the vocabulary opens as a tekken file's must: special tokens, then the 256 bytes in order."""
    pieces = tokenizer.vocabulary.pieces
    first = pieces.index(b"\0") if b"\0" in pieces else 0
    return first > 0 and pieces[first : first + 256] == _BYTES and getattr(tokenizer, "byte_level", False)


def disagreement(tekken: Tokenizer, converted: Tokenizer) -> str | None:
    """How the two differ on text in many scripts, if they do."""
    texts = [*_EDGES, *sample_lines()]
    pairs = zip(tekken.ids(texts).tolist(), converted.ids(texts).tolist(), strict=True)
    differing = sum(ours != theirs for ours, theirs in pairs)
    return f"it gives other ids on {differing:,} of {len(texts):,} test lines" if differing else None
