"""What a normaliser takes from a character."""

import unicodedata


def _letters_and_marks(text: str) -> int:
    return sum(unicodedata.category(part)[0] in "LM" for part in unicodedata.normalize("NFKD", text))


def is_stripped(character: str, normalized: str) -> bool:
    """Whether a letter or mark was deleted or lost an accent: `ā` to `a` did, `A` to `a` and `ﬁ` to `fi` did not."""
    is_letter_or_mark = unicodedata.category(character)[0] in "LM"
    return is_letter_or_mark and _letters_and_marks(normalized) < _letters_and_marks(character)
