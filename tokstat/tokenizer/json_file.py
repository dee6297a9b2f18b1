"""Reading a tokenizer.json without parsing its vocabulary and merges, which are nearly all of it.

The tokenizers library parses those two, and so checks them. Here they are only found, by their quotes and brackets.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tokstat.tokenizer.base import Document
from tokstat.tokenizer.joined import Joined, in_spans, ranges, separated_spans

_BLOCK = 16


@dataclass(frozen=True)
class JsonFile:
    """A tokenizer.json whose vocabulary lists its tokens in the order of their ids, from 0 and without a gap."""

    content: bytes
    outline: Document
    """The parsed file, without the model's `vocab` and `merges`."""
    tables: Mapping[str, slice]
    """Where those two are in `content`."""
    names: bytes
    """The vocabulary's tokens, as a separated text."""
    quotes: NDArray[np.intp]
    """For each token, where its two quotes are in `content`."""

    @classmethod
    def read(cls, content: bytes) -> Self:
        """Raises ValueError, or whatever damaged JSON leads to, if it is not such a file."""
        if b'"added_tokens"' not in content:  # spares a tekken file the scan
            raise ValueError("it lists no added tokens")
        data = np.frombuffer(content, np.uint8)
        quotes = _quotes(data)
        tables = _tables(content, quotes)
        if b'"#version' in content[tables.get("merges", slice(0))]:
            raise ValueError("the library would skip a merge")
        cuts = [0, *(edge for span in tables.values() for edge in (span.start, span.stop)), len(content)]
        outline = json.loads(b"0".join(map(content.__getitem__, map(slice, cuts[::2], cuts[1::2]))).decode())
        if any(outline["model"].pop(key, None) != (0 if key in tables else None) for key in ("vocab", "merges")):
            raise ValueError("it repeats a key")
        vocab = tables["vocab"]
        quotes = quotes[slice(*np.searchsorted(quotes, [vocab.start, vocab.stop]))].reshape(-1, 2)
        opens, closes = (quotes - vocab.start).T
        if content[vocab.start] == ord("{") and not _counts_from_zero(data[vocab], opens, closes):
            raise ValueError("its ids are not in order")
        return cls(content, outline, tables, _unescaped(separated_spans(data[vocab], opens + 1, closes)), quotes)

    @property
    def has_scores(self) -> bool:
        """Whether the vocabulary is a list of (token, score), as Unigram's is, and not a mapping to ids."""
        return bool(self.content[self.tables["vocab"].start] == ord("["))

    @cached_property
    def _joined_names(self) -> Joined:
        return Joined.split(self.names)

    def find(self, names: Collection[str]) -> dict[int, str]:
        """Return those of the names that the vocabulary has, by id."""
        return {id: self._joined_names[id].decode() for id in self._joined_names.find({*map(str.encode, names)})}

    def score(self, id: int) -> float:
        after = self.quotes[id, 1] + 1
        return float(self.content[after : self.content.index(b"]", after)].partition(b",")[2])

    @cached_property
    def order(self) -> NDArray[np.intp]:
        """The ids in the order in which `rewritten` lists their tokens. The last stays last, as no comma follows it."""
        order, last = self._joined_names.rough_order(), len(self.quotes) - 1
        return np.append(order[order != last], last)

    @cached_property
    def places(self) -> NDArray[np.intp]:
        """For each id, its index in `order`."""
        places = np.empty_like(self.order)
        places[self.order] = np.arange(len(places))
        return places

    def rewritten(self, outline: Document, prefix: str, ids: Collection[int]) -> bytes:
        """Return the file with another outline, its tokens in `order`, and `prefix` before those with these ids."""
        content, vocab = memoryview(self.content), self.tables["vocab"]
        edges = np.append(self.quotes[:, 0], vocab.stop)  # an entry runs from its name to the next one's name
        entries, starts = _with_spaces(self.content, edges.take(self.order), np.diff(edges).take(self.order))
        cuts = [0, *sorted(starts.take(self.places.take(np.array([*ids], np.intp))) + 1), len(entries)]
        tokens = json.dumps(prefix)[1:-1].encode().join(map(entries.__getitem__, map(slice, cuts, cuts[1:])))
        merges = (b',"merges":', content[self.tables["merges"]]) if "merges" in self.tables else ()
        # With the model last and a placeholder last in it, the text ends in `"vocab": 0}}`.
        others = {key: value for key, value in outline.items() if key != "model"}
        head = json.dumps(others | {"model": self._typed(outline["model"]) | {"vocab": 0}}, ensure_ascii=False)
        return b"".join([head.removesuffix("0}}").encode(), content[vocab.start : edges[0]], tokens, *merges, b"}}"])

    def _typed(self, model: Document) -> Document:
        """Name the model's type, which older files omit. The library would try each in this order, and take longer."""
        likely = "BPE" if "merges" in self.tables else "Unigram" if self.has_scores else "WordPiece"
        return {"type": likely} | model

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).read, (self.content,)


def _quotes(data: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Find the quotes that open and close strings. In a run of backslashes, every other one starts an escape."""
    is_quote = data == ord('"')
    slashes = np.flatnonzero(data == ord("\\"))
    run_starts = np.maximum.accumulate(np.where(np.diff(slashes, prepend=-2) > 1, slashes, 0))
    is_quote[slashes[(slashes - run_starts) % 2 == 0] + 1] = False
    return np.flatnonzero(is_quote)


def _tables(content: bytes, quotes: NDArray[np.intp]) -> dict[str, slice]:
    """Find the values of `vocab` and `merges` in `model`, in the file's order."""
    folded = np.frombuffer(content, np.uint8) | 0x20  # turns square brackets into curly ones
    brackets = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
    brackets = brackets[np.searchsorted(quotes, brackets) % 2 == 0]
    opens = folded.take(brackets) == ord("{")
    depths = np.cumsum(np.where(opens, 1, -1)) + ~opens

    def values(depth: int) -> list[tuple[bytes, slice]]:
        """The objects and lists at this depth, each with the string before it, which is its key."""
        starts, lasts = brackets[depths == depth].reshape(-1, 2).T
        key_ends = np.searchsorted(quotes, starts) - 1
        rows = np.column_stack([quotes[key_ends - 1] + 1, quotes[key_ends], starts, lasts + 1]).tolist()
        return [(content[first:after], slice(start, stop)) for first, after, start, stop in rows]

    (model,) = (span for key, span in values(2) if key == b"model")
    inside = [(key, span) for key, span in values(3) if model.start < span.start < model.stop]
    tables = [(key.decode(), span) for key, span in inside if key in (b"vocab", b"merges")]
    if len(dict(tables)) < len(tables):
        raise ValueError("it repeats a key")
    return dict(tables)


def _counts_from_zero(vocab: NDArray[np.uint8], opens: NDArray[np.intp], closes: NDArray[np.intp]) -> bool:
    """Whether the values of this JSON object are 0, 1, 2 and so on. Its keys are between `opens` and `closes`."""
    values = vocab[~in_spans(len(vocab), opens, closes + 1)].tobytes().translate(None, b"{:} \t\r\n")
    return bool(values) and np.array_equal(
        np.loadtxt([values], np.int64, delimiter=",", ndmin=1), np.arange(len(opens))
    )


def _with_spaces(content: bytes, starts: NDArray[np.intp], lengths: NDArray[np.intp]) -> tuple[bytes, NDArray[np.intp]]:
    """Join these spans, and return where each now starts. Spaces fill each up to whole blocks, which copy quickly."""
    counts = -(-lengths // _BLOCK)
    firsts = np.cumsum(counts) - counts
    windows = np.ndarray(len(content), f"V{_BLOCK}", content + bytes(_BLOCK), strides=(1,))
    blocks = windows[np.repeat(starts, counts) + _BLOCK * ranges(np.zeros_like(counts), counts)]
    lasts = blocks.take(firsts + counts - 1).view(np.uint8).reshape(-1, _BLOCK)
    is_kept = np.tri(_BLOCK, dtype=np.uint8).take((lengths - 1) % _BLOCK, axis=0)
    blocks[firsts + counts - 1] = ((lasts - ord(" ")) * is_kept + ord(" ")).view(blocks.dtype)[:, 0]
    return blocks.tobytes(), _BLOCK * firsts


def _unescaped(strings: bytes) -> bytes:
    """Resolve the JSON escapes in a separated text."""
    text: str = json.loads((b'"%b"' % strings).decode(errors="surrogateescape"))
    return text.encode(errors="surrogateescape")
