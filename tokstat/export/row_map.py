"""Where each embedding row comes from when a model takes another tokenizer, and the file that records it."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tokstat.errors import TokstatError
from tokstat.extend.plan import Plan
from tokstat.tokenizer.configs import read_json

MAP_FILE = "row_map.json"
MAP_VERSION = 1
_FORMAT = "tokstat row map"

Pieces = dict[int, tuple[int, ...]]
"""For some ids of a tokenizer, the base's ids that spell each."""


@dataclass(frozen=True)
class RowMap:
    """Each id of the new tokenizer is either a base id, whose row it keeps, or a list of base pieces.

    The list is empty for a token that the base cannot spell, such as a special token that it lacks.
    """

    sources: tuple[int | tuple[int, ...], ...]
    fingerprint: str
    """Of the new tokenizer."""
    base_fingerprint: str
    base_size: int

    @cached_property
    def pieces(self) -> Pieces:
        """The tokens whose rows are new."""
        return {id: source for id, source in enumerate(self.sources) if isinstance(source, tuple)}

    @cached_property
    def kept(self) -> dict[int, int]:
        """The base's id of each token that keeps its row."""
        return {id: source for id, source in enumerate(self.sources) if isinstance(source, int)}


Change = Plan | RowMap
"""How a checkpoint's vocabulary differs from its base's. Under a plan, every token that is not new keeps its id."""


def new_pieces(change: Change | None) -> Pieces:
    """Return the tokens whose rows are new, with their base pieces."""
    if isinstance(change, Plan):
        return {token.id: token.pieces for token in change.tokens}
    return change.pieces if change else {}


def write_row_map(rows: RowMap, folder: Path) -> None:
    """Write one id a line, so that the file can be searched and compared."""
    head = {
        "format": _FORMAT,
        "version": MAP_VERSION,
        "fingerprint": rows.fingerprint,
        "base_fingerprint": rows.base_fingerprint,
        "base_size": rows.base_size,
    }
    lines = ",\n".join(map(json.dumps, rows.sources))
    (folder / MAP_FILE).write_bytes(f'{json.dumps(head, indent=1)[:-2]},\n "sources": [\n{lines}\n]}}\n'.encode())


def read_row_map(path: Path) -> RowMap:
    stored = read_json(path)
    if (stored.get("format"), stored.get("version")) != (_FORMAT, MAP_VERSION):
        raise TokstatError(f"{path} is not a row map of version {MAP_VERSION}. Update tokstat, or export again.")
    try:
        sources = tuple(tuple(source) if isinstance(source, list) else source for source in stored["sources"])
        rows = RowMap(sources, stored["fingerprint"], stored["base_fingerprint"], stored["base_size"])
        ids = (id for source in sources for id in (source if isinstance(source, tuple) else [source]))
        if not all(type(id) is int and 0 <= id < rows.base_size for id in ids):
            raise ValueError("it has an id that the base lacks")
    except (KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise TokstatError(f"{path} is damaged: {cause}. Run `tokstat export` again.") from error
    return rows
