"""Tokenizers that only transformers can build: a class with no file (ByT5), or `vocab.txt` and `merges.txt`."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tokstat.errors import TokstatError, require_extra
from tokstat.tokenizer.base import Source, Tokenizer, check_ids, reason
from tokstat.tokenizer.configs import read_json
from tokstat.tokenizer.tokenizer_json import JsonTokenizer
from tokstat.tokenizer.vocabulary import Ids, Vocabulary

_IS_CODE = "its tokenizer is code in the repository, which tokstat never runs"
_GIVE_A_FILE = "Give a tokenizer.json, SentencePiece or rank file."


class ClassTokenizer(Tokenizer):
    """A byte or character tokenizer written in Python. It gives no offsets, so its tokens must spell the text."""

    format = "class"
    algorithm = "other"

    def __init__(self, source: Source, wrapped: Any) -> None:
        super().__init__(source)
        self.wrapped = wrapped
        probe = "a Ж 語, Ok"
        if b"".join(self.vocabulary.pieces[id_] for id_ in self.ids([probe]).flat) != probe.encode():
            raise TokstatError(
                f"{source.name}: {type(wrapped).__name__} changes the text and gives no offsets, so its words and "
                "losses cannot be measured. Give its tokenizer.json or SentencePiece file."
            )

    def _read_vocabulary(self) -> Vocabulary:
        names = self.wrapped.convert_ids_to_tokens(list(range(len(self.wrapped))))
        special = np.zeros(len(names), np.bool_)
        special[self.wrapped.all_special_ids] = True
        # A byte tokenizer names each byte by the character with that number.
        are_bytes = self.wrapped.tokenize("Ж") == list("Ж".encode().decode("latin-1"))
        pieces = [
            name.encode("latin-1" if are_bytes and len(name) == 1 else "utf-8", "surrogatepass") for name in names
        ]
        return Vocabulary(pieces, special)

    def ids(self, texts: Sequence[str]) -> Ids:
        tokenize, to_ids = self.wrapped.tokenize, self.wrapped.convert_tokens_to_ids
        return Ids.of([to_ids(tokenize(text, split_special_tokens=True)) for text in texts])


def from_transformers(source: Source, wrapped: Any) -> Tokenizer:
    """Wrap a transformers tokenizer. Its hash is taken from the tokenizer as transformers built it."""
    backend = getattr(wrapped, "backend_tokenizer", None)
    state = backend.to_str() if backend else json.dumps([type(wrapped).__name__, sorted(wrapped.get_vocab().items())])
    source = replace(source, sha256=hashlib.sha256(state.encode()).hexdigest())
    return JsonTokenizer(source, json.loads(state)) if backend else ClassTokenizer(source, wrapped)


def load_with_transformers(source: Source, folder: Path) -> Tokenizer:
    """Build the tokenizer in `folder` with AutoTokenizer. Code in the folder is never run."""
    require_extra("transformers", f"{source.name} has no self-contained tokenizer file, so it", "transformers")
    import transformers

    # transformers walks through every id up to the highest while it builds the tokenizer.
    if (folder / "vocab.json").is_file():
        check_ids(source, [id_ for id_ in read_json(folder / "vocab.json").values() if isinstance(id_, int)])
    if not any((folder / name).is_file() for name in ("tokenizer_config.json", "config.json")):
        raise TokstatError(
            f"{source.name} has a vocabulary, but no tokenizer_config.json or config.json to say how text is split and "
            "normalised. Add the model's, or save the whole tokenizer as a tokenizer.json."
        )
    config = read_json(folder / "tokenizer_config.json") if (folder / "tokenizer_config.json").is_file() else {}
    own_class = config.get("tokenizer_class") if config.get("auto_map") else None
    # For a class that it lacks, transformers may build another in its place, which need not give the same ids.
    if own_class and not hasattr(transformers, str(own_class)):
        raise TokstatError(f"{source.name}: {_IS_CODE}. {_GIVE_A_FILE}")
    try:
        wrapped = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    except MemoryError:
        raise
    except Exception as error:  # tokenizers raises plain Exception
        cause = f"transformers cannot build its tokenizer ({reason(error)})"
        raise TokstatError(
            f"{source.name}: {_IS_CODE if 'trust_remote_code' in str(error) else cause}. {_GIVE_A_FILE}"
        ) from error
    # Without its vocabulary file, transformers builds a tokenizer of special tokens alone.
    if len(wrapped) <= len(wrapped.all_special_ids) + 1:
        raise TokstatError(f"{source.name} holds no vocabulary. {_GIVE_A_FILE}")
    return from_transformers(source, wrapped)
