"""The tokenizers library's object for a tokenizer.json, behind methods that take and give the file's ids."""

import json
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

from tokstat.tokenizer.base import Document
from tokstat.tokenizer.json_file import JsonFile
from tokstat.tokenizer.json_ordinary import file_for_ordinary_text, for_ordinary_text
from tokstat.tokenizer.vocabulary import Ids

_TEXTS_A_CALL = 256
"""The library's results take hundreds of bytes for each token, so only some are in memory at a time."""


class JsonLibrary:
    """`backend` is the library's object, set up for ordinary text. Use it for anything but ids.

    The library loads a sorted vocabulary up to twice as fast. In Unigram's, a token's place is its id, so there the
    library's ids are not the file's.
    """

    def __init__(self, document: Document | JsonFile) -> None:
        self._file_ids = self._own_ids = np.zeros(0, np.intp)
        if isinstance(document, JsonFile):
            self.backend: Any = tokenizers.Tokenizer.from_buffer(file_for_ordinary_text(document))
            if document.has_scores:
                self._file_ids, self._own_ids = document.order, document.places
        else:
            self.backend = tokenizers.Tokenizer.from_str(json.dumps(for_ordinary_text(document), ensure_ascii=False))
        self.backend.encode_special_tokens = True

    def ids(self, texts: Sequence[str]) -> Ids:
        parts = (list(texts[start : start + _TEXTS_A_CALL]) for start in range(0, len(texts), _TEXTS_A_CALL))
        found = (self.backend.encode_batch_fast(part, add_special_tokens=False) for part in parts)
        return self._ids_of(chain.from_iterable(found))

    def encode(self, texts: Sequence[str]) -> tuple[Ids, list[Any]]:
        """Also return the library's own results, for their `offsets` and `word_ids`."""
        found = self.backend.encode_batch(list(texts), add_special_tokens=False)
        return self._ids_of(found), found

    def _ids_of(self, found: Iterable[Any]) -> Ids:
        own = Ids.of([segment.ids for segment in found])
        return Ids(_each_through(self._file_ids, own.flat), own.bounds)

    def model_ids(self, name: str) -> list[int]:
        """Encode one pre-token, spelled as in the vocabulary, with the model alone."""
        own = [token.id for token in self.backend.model.tokenize(name)]
        return [_through(self._file_ids, id) for id in own] if len(self._file_ids) else own

    def decode(self, ids: Ids) -> list[str]:
        own = Ids(_each_through(self._own_ids, ids.flat), ids.bounds)
        return list(self.backend.decode_batch(own.tolist(), skip_special_tokens=False))

    def token_id(self, name: str) -> int | None:
        own = self.backend.token_to_id(name)
        return None if own is None else _through(self._file_ids, own)

    def token_name(self, id: int) -> str:
        """Return "" for an id that is not in use."""
        return self.backend.id_to_token(_through(self._own_ids, id)) or ""

    def added_tokens(self) -> dict[int, tokenizers.AddedToken]:
        added = self.backend.get_added_tokens_decoder()
        return dict(sorted((_through(self._file_ids, id), token) for id, token in added.items()))


def _through(table: NDArray[np.intp], id: int) -> int:
    """Look up an id. One past the end of the table, such as an added token's, stays as it is."""
    return int(table[id]) if id < len(table) else id


def _each_through(table: NDArray[np.intp], ids: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.where(ids < len(table), table.take(ids, mode="clip"), ids) if len(table) else ids
