"""The tokenizer.json that gigatoken loads. It is slow to build, so it is kept in the cache."""

import hashlib
import json
from contextlib import suppress
from copy import deepcopy

import xxhash

from tokstat import store
from tokstat.errors import TokstatError
from tokstat.files import write_file
from tokstat.tokenizer.base import Document, Tokenizer
from tokstat.tokenizer.json_parts import added_token, steps

SEPARATOR = "\U0010ffff"
"""This added token follows each segment, so that gigatoken gets a batch as one text. That is faster than many."""
_VERSION = 3


def converted(tokenizer: Tokenizer) -> tuple[bytes, list[int]]:
    """Return the file, and the doubtful ids: a segment with one is encoded again by the tokenizer's own library."""
    beyond_the_file = tokenizer.pipeline() if tokenizer.pattern else None
    key = repr((_VERSION, tokenizer.source.sha256, beyond_the_file))
    path = store.home() / "converted" / hashlib.sha256(key.encode()).hexdigest()[:32]
    with suppress(OSError, ValueError):
        checksum, doubtful, content = path.read_bytes().split(b"\n", 2)
        if checksum == _checksum(doubtful, content):
            return content, json.loads(doubtful)
    document, doubtful_ids = _convert(tokenizer)
    doubtful, content = json.dumps(doubtful_ids).encode(), json.dumps(document, ensure_ascii=False).encode()
    with suppress(TokstatError):  # a cache that cannot be written only costs time
        write_file(path, b"\n".join([_checksum(doubtful, content), doubtful, content]))
    return content, doubtful_ids


def _checksum(doubtful: bytes, content: bytes) -> bytes:
    return xxhash.xxh3_128_hexdigest(content, xxhash.xxh3_64_intdigest(doubtful)).encode()


def _convert(tokenizer: Tokenizer) -> tuple[Document, list[int]]:
    document: Document = tokenizer.to_json(for_gigatoken=True) | {
        "padding": None,
        "truncation": None,
        "post_processor": None,
    }
    document["model"] = document["model"] | {"dropout": None}
    document["pre_tokenizer"] = deepcopy(document.get("pre_tokenizer"))
    for step in steps(document["pre_tokenizer"]):
        if step.get("prepend_scheme") == "first":  # each segment counts as the start of a text
            step["prepend_scheme"] = "always"
    added = document.get("added_tokens") or []
    # Gemma's runs of line feeds and spaces are added tokens too, and far too common to encode twice. All libraries
    # match them in the same way, unless the tokenizer puts a space before each stretch of text.
    doubtful = [
        token["id"]
        for token in added
        if token.get("special") or tokenizer.adds_space or not token["content"].replace("▁", " ").isspace()
    ]
    document["added_tokens"] = [*added, added_token(len(tokenizer.vocabulary.pieces), SEPARATOR)]
    return document, doubtful + tokenizer.ambiguous_ids(document["model"]["merges"])
