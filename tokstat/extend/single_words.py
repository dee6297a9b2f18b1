"""Added tokens that match only whole words. A model that lists one of them may also find it inside a word."""

from tokstat.errors import TokstatError
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.tokenizer_json import JsonTokenizer


def check_single_words(base: Tokenizer) -> None:
    """Refuse a base that would split text differently once its model lists the added tokens, to hold their ids."""
    if not isinstance(base, JsonTokenizer):
        return
    words = [token["content"] for token in base.outline.get("added_tokens") or () if token.get("single_word")]
    if not words:
        return
    listing = base.with_tokens([], len(base.vocabulary.pieces), {})
    for word in words:
        texts = [text for other in "x7_" for text in (word + other, other + word)]
        if base.ids(texts).tolist() != listing.ids(texts).tolist():
            raise TokstatError(
                f"{base.name} has the added token {word!r} for whole words only, but a tokenizer made from it would "
                "also find that token inside words. To accept that, set the token's single_word to false in a copy "
                "of the tokenizer."
            )
