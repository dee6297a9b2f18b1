"""`tokstat show`: how each tokenizer splits one text."""

import hashlib
import unicodedata

import numpy as np

from tokstat.commands.analysis import input_paths
from tokstat.corpus.batch import Batch
from tokstat.errors import TokstatError
from tokstat.languages import UNKNOWN_LANGUAGE
from tokstat.measure.encoding import character_spans, cut_segments, encode
from tokstat.measure.metrics import Row
from tokstat.measure.signature import sign
from tokstat.progress import notice
from tokstat.render.pieces import PIECES, legend
from tokstat.render.views import Column, View, label
from tokstat.result import Result
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.loading import TokenizerSpecs, load_tokenizers

MAX_CHARACTERS = 100_000
_COLUMNS = (
    label("tokenizer", "tokenizer"),
    Column("tokens", "tokens", ","),
    Column("chars", "characters", ","),
    PIECES,
)


def show(
    text: str, tokenizers: TokenizerSpecs | None = None, *, pattern: str | None = None, normalize: str | None = None
) -> Result:
    """Split one text into tokens under each tokenizer.

    Args:
        text: The text, of up to 100,000 characters.
        tokenizers: Aliases, Hub ids, folders, files or tokenizer objects: one, a list, or a dictionary by name.
        pattern: The split pattern of a rank file that tokstat does not know, or an alias that has the same pattern.
        normalize: "nfc" to normalise the text first. By default it is shown as given.

    Returns:
        A result with one row for each tokenizer: its `ids`, their `offsets` in characters, and `pieces`, whose texts
        join to the input.
    """
    text = _checked(text, normalize)
    loaded, failures = load_tokenizers(tokenizers, pattern)
    rows = [_row(tokenizer, Batch(UNKNOWN_LANGUAGE, [text])) for tokenizer in loaded]
    signature = sign(tokenizers=loaded, text_hash=hashlib.sha256(text.encode()).hexdigest(), normalize=normalize)
    view = View("Tokens", _COLUMNS, rows, legend(piece for row in rows for piece in row["pieces"]))
    result = Result(rows, signature, [view], details={"text": text}, failures=failures)
    return result.read_from(input_paths(loaded))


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
        "pieces": cut_segments(encoding)[0],
    }
