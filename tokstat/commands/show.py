"""`tokstat show`: a text cut into tokens."""

import hashlib
import unicodedata

import numpy as np

from tokstat.corpus.batch import Batch
from tokstat.errors import TokstatError
from tokstat.languages import UNKNOWN_LANGUAGE
from tokstat.measure.encoding import encode
from tokstat.measure.metrics import Row
from tokstat.measure.pieces import character_spans, cut_segments, piece_rows
from tokstat.measure.signature import sign
from tokstat.progress import notice
from tokstat.render.pieces import PIECES, legend
from tokstat.render.views import Column, View, label
from tokstat.result import Result
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.loading import TokenizerSpecs, load_tokenizers

MAX_CHARACTERS = 100_000


def show(
    text: str, tokenizers: TokenizerSpecs | None = None, *, pattern: str | None = None, normalize: str | None = None
) -> Result:
    """One row for each tokenizer, with its `ids`, their `offsets` in characters, and `pieces` that join to the text."""
    text = _checked(text, normalize)
    loaded, failures = load_tokenizers(tokenizers, pattern)
    rows = [_row(tokenizer, Batch(UNKNOWN_LANGUAGE, [text])) for tokenizer in loaded]
    signature = sign(
        tokenizers=loaded,
        text_hash=hashlib.sha256(text.encode()).hexdigest(),
        normalize=normalize,
    )
    view = View("Tokens", _COLUMNS, rows, legend(piece for row in rows for piece in row["pieces"]))
    result = Result(rows, signature, [view], details={"text": text}, failures=failures)
    return result.read_from(tokenizer.source.path for tokenizer in loaded)


def _checked(text: str, normalize: str | None) -> str:
    if not isinstance(text, str):
        raise TokstatError(f"show takes one string, not a {type(text).__name__}.")
    if not text:
        raise TokstatError("there is no text to show. Give it in quotes, or on standard input.")
    if len(text) > MAX_CHARACTERS:
        raise TokstatError(
            f"the text has over {MAX_CHARACTERS:,} characters, too many to show. "
            "For a corpus, use `tokstat compare` or `tokstat words`."
        )
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise TokstatError("the text is not valid Unicode. Convert it to UTF-8, or check the terminal's encoding.")
    if normalize not in (None, "nfc"):
        raise TokstatError(f"normalize is {normalize!r}. Use nfc, or leave it out.")
    if not normalize and not unicodedata.is_normalized("NFC", text):
        notice("the text is not NFC, and is shown as given. --normalize nfc composes it first.")
    return unicodedata.normalize("NFC", text) if normalize else text


def _row(tokenizer: Tokenizer, batch: Batch) -> Row:
    encoding = encode(tokenizer, batch)
    return {
        "tokenizer": tokenizer.name,
        "tokens": len(encoding.ids.flat),
        "characters": len(batch.texts[0]),
        "bytes": len(batch.encoded[0]),
        "lost_characters": len(encoding.lost),
        "ids": encoding.ids.flat.tolist(),
        "offsets": np.column_stack(character_spans(encoding)).tolist(),
        "pieces": piece_rows(cut_segments(encoding)[0]),
    }


_COLUMNS = (
    label("tokenizer", "tokenizer"),
    Column("tokens", "tokens", ","),
    Column("chars", "characters", ","),
    PIECES,
)
