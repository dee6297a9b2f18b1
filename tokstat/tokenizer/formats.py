"""Load a tokenizer file of any format. The format is detected from the content, and only its library is imported."""

import codecs
import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tokstat.errors import TokstatError
from tokstat.tokenizer import catalog
from tokstat.tokenizer.base import Source, Tokenizer, reason

MAX_FILE_BYTES = 256 << 20


class DamagedFileError(TokstatError):
    """A file that downloading again may fix."""


def load_file(path: Path, source: Source, pattern: str | None = None) -> Tokenizer:
    """Load `path`, and complete `source` with its hash and what the catalog knows about that hash."""
    try:
        with path.open("rb") as file:
            is_gguf = file.read(4) == b"GGUF"
        if is_gguf:
            with _explaining_failure(path):
                from tokstat.tokenizer import gguf

                return gguf.load(path, source)
        if path.stat().st_size > MAX_FILE_BYTES:
            raise TokstatError(f"{path} is over {MAX_FILE_BYTES >> 20} MB, too large for a tokenizer file.")
        content = path.read_bytes()
    except OSError as error:
        raise TokstatError(f"{path}: {error.strerror}.") from error
    source = replace(source, path=path, sha256=hashlib.sha256(content).hexdigest())
    if known := catalog.by_hash(source.sha256):
        source = replace(source, next_id=known.next_id, special_tokens=known.all_special_tokens)
        pattern = known.pattern
    elif _is_rank_file(content):
        with _explaining_failure(path):
            from tokstat.tokenizer.ranks import saved_pattern
        pattern = saved_pattern(path) or pattern
    with _explaining_failure(path):
        return _parse(content, source, pattern)


@contextmanager
def _explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except (TokstatError, KeyboardInterrupt, SystemExit):
        raise
    except MemoryError as error:
        raise TokstatError(f"{path}: there is not enough memory to load it. Free some, and try again.") from error
    except ImportError as error:
        raise TokstatError(f"{path}: a library that reads it does not import ({error}). Reinstall that.") from error
    except BaseException as error:  # tokenizers raises plain Exception, and a panic in Rust is not even that
        raise DamagedFileError(f"{path} is damaged or not a tokenizer: {reason(error)}. Get the file again.") from error


def _is_sentencepiece(content: bytes) -> bool:
    """Whether the file starts like a model's protobuf: with a piece, or trainer or normalizer settings."""
    return content[:1] in (b"\n", b"\x12", b"\x1a") and not content[:64].lstrip().startswith(b"{")


def _is_rank_file(content: bytes) -> bool:
    return re.match(rb"[A-Za-z0-9+/]+=* \d+\r?\n", content) is not None


def _parse(content: bytes, source: Source, pattern: str | None) -> Tokenizer:
    if _is_sentencepiece(content):
        from tokstat.tokenizer.sentencepiece import SentencePieceTokenizer

        return SentencePieceTokenizer(source, content)
    content = content.removeprefix(codecs.BOM_UTF8)
    if _is_rank_file(content):
        from tokstat.tokenizer import ranks

        pattern = ranks.resolve_pattern(source, pattern)
        table = content if catalog.by_hash(source.sha256) else ranks.read_ranks(content)
        return ranks.RankTokenizer(source, table, pattern, source.special_tokens)
    if content.startswith(b"version https://git-lfs"):
        raise TokstatError(f"{source.path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
    if re.match(rb"[\s\0\xfe\xff]*\{", content) and (tokenizer := _parse_json(content, source)):
        return tokenizer
    raise DamagedFileError(
        f"{source.path} is not a SentencePiece model, tokenizer.json, rank file, tekken file or GGUF file. "
        "For vocab.txt or vocab.json, give the model's folder, with its configs."
    )


def _parse_json(content: bytes, source: Source) -> Tokenizer | None:
    from tokstat.tokenizer.tokenizer_json import JsonTokenizer

    tokenizer = JsonTokenizer.from_content(source, content)
    document = {} if tokenizer else json.loads(content)
    if tokenizer or "model" in document:
        tokenizer = tokenizer or JsonTokenizer(source, document)
        _ = tokenizer.adds_space  # encodes, so that a damaged file fails here
        return tokenizer
    if isinstance(document.get("config"), dict):
        from tokstat.tokenizer.tekken import TekkenTokenizer

        tekken = TekkenTokenizer.from_document(source, document)
        _ = tekken.encoding  # compiles the pattern, so that a damaged one fails here
        return tekken
    return None
