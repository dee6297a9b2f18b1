"""A result's signature: every fact that its numbers depend on."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

from xxhash import xxh3_128

from tokstat.corpus import Reading
from tokstat.measure.icu import icu_version
from tokstat.tokenizer.base import Tokenizer
from tokstat.version import __version__

FORMAT_VERSION = 1
"""The version of a result's JSON."""


def sign(**facts: Any) -> dict[str, Any]:
    """Return tokstat's versions, then the facts in the order given.

    Three facts are expanded, so that every command states them in the same way:

    - `tokenizers`, a list of `Tokenizer`: the hash of each one's file, and of any split pattern that the user gave.
    - `words`, the word unit: also ICU's version.
    - `reading`, a `Reading`: normalisation, the seed, and the options that chose a part of the corpus.
    """
    signature = {"tokstat": __version__, "format_version": FORMAT_VERSION}
    for name, fact in facts.items():
        if name == "tokenizers":
            signature |= _of_tokenizers(fact)
        elif name == "words":
            signature |= {"words": fact, "icu": icu_version()}
        elif name == "reading":
            signature |= _of_reading(fact)
        else:
            signature[name] = fact
    return signature


def _of_tokenizers(tokenizers: Sequence[Tokenizer]) -> dict[str, Any]:
    facts = {"tokenizers": {tokenizer.name: tokenizer.source.sha256 for tokenizer in tokenizers}}
    patterns = {
        tokenizer.name: hashlib.sha256(pattern.encode()).hexdigest()
        for tokenizer in tokenizers
        if (pattern := tokenizer.given_pattern)
    }
    return facts | {"patterns": patterns} if patterns else facts


def _of_reading(reading: Reading) -> dict[str, Any]:
    return {"normalize": reading.normalize, "seed": reading.seed, **reading.choices()}


def hash_texts(texts: Iterable[str]) -> str:
    """Hash a sequence of texts for a signature."""
    digest = xxh3_128()
    for text in texts:
        digest.update(f"{text}\n".encode())
    return digest.hexdigest()
