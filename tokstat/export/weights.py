"""Writing a model's weights for another vocabulary. Each row is a base row, or is made from its base pieces' rows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tokstat.errors import TokstatError
from tokstat.export.base_model import INDEX, open_weights
from tokstat.export.layout import Layout, find_layout
from tokstat.export.row_map import Change, Pieces, new_pieces
from tokstat.export.tensors import FLOATS, Shard, Stream, Tensor, read_shard, write_shard
from tokstat.extend.plan import Plan
from tokstat.files import check_space
from tokstat.progress import progress
from tokstat.tokenizer.configs import write_json
from tokstat.tokenizer.model_folder import ModelFolder

Init = Literal["mean", "weighted", "random"]

# With `weighted`, piece `i` has the weight exp(slope * i). A model takes a word's meaning mostly from its last pieces,
# and predicts a word by its first piece.
INPUT_SLOPE = 0.5
OUTPUT_SLOPE = -1.0


def _piece_weights(count: int, slope: float) -> NDArray[np.float64]:
    exponents = slope * np.arange(count)
    weights = np.exp(exponents - exponents.max())
    return np.asarray(weights / weights.sum())


@dataclass(frozen=True)
class _NewTensor:
    """One tensor with a row for each token, as it will be written. Only a block of it is ever in memory."""

    tensor: Tensor
    weights: "NewWeights"
    slope: float
    seed: tuple[int, int] | None
    """None unless the new rows are random."""
    trained: Tensor | None
    """A tuned checkpoint's tensor, from which the new rows are copied."""

    @cached_property
    def moments(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The mean and standard deviation of each column, over the rows that stand for tokens."""
        ids = np.arange(min(self.weights.base_tokens, self.tensor.shape[0]))
        total, squares = np.zeros((2, self.tensor.width))
        for run in self.tensor.row_blocks(len(ids)):
            rows = self.tensor.rows(ids[run]).astype(np.float32)
            total += rows.sum(axis=0, dtype=np.float64)
            if self.seed is not None:
                squares += np.square(rows).sum(axis=0, dtype=np.float64)
        mean = total / len(ids)
        return mean, np.sqrt(np.maximum(squares / len(ids) - mean**2, 0))

    def new_rows(self, ids: list[int]) -> NDArray[Any]:
        if self.trained:
            return self.trained.rows(np.array(ids))
        rows = np.empty((len(ids), self.tensor.width), np.float32)
        if self.seed is not None:
            mean, deviation = self.moments
            for row, id in zip(rows, ids, strict=True):
                row[:] = mean + deviation * np.random.default_rng([*self.seed, id]).standard_normal(len(row))
            return rows
        # Tokens with the same number of pieces have the same weights, so they are computed together.
        spelled = [self.weights.pieces[id] for id in ids]
        lengths = np.array(list(map(len, spelled)))
        for length in np.unique(lengths).tolist():
            chosen = np.flatnonzero(lengths == length)
            rows[chosen] = self._mean_of(np.array([spelled[index] for index in chosen])) if length else self.moments[0]
        return rows

    def _mean_of(self, pieces: NDArray[np.intp]) -> NDArray[np.float32]:
        total = np.zeros((len(pieces), self.tensor.width), np.float32)
        for ids, weight in zip(pieces.T, _piece_weights(pieces.shape[1], self.slope).tolist(), strict=True):
            total += weight * self.tensor.rows(ids).astype(np.float32)
        return total

    def blocks(self) -> Iterator[NDArray[Any]]:
        dtype = FLOATS[self.tensor.dtype]
        for run in self.tensor.row_blocks(self.weights.rows):
            sources = self.weights.sources[run]
            block = np.empty((len(sources), self.tensor.width), dtype)
            block[sources >= 0] = self.tensor.rows(sources[sources >= 0])
            new = [id for id in range(run.start, run.stop) if id in self.weights.pieces]
            if len(new) < np.count_nonzero(sources < 0):
                # Pad with the mean row. Its logit is the mean logit, so its probability is at most 1 / tokens.
                # A row of zeros has logit 0, which beats every real token in GPT-2.
                block[sources < 0] = self.moments[0].astype(dtype)
            if new:
                block[[id - run.start for id in new]] = self.new_rows(new).astype(dtype)
            yield block


@dataclass(frozen=True)
class NewWeights:
    """A model's weights, and how they change to fit a new vocabulary."""

    shards: list[Shard]
    index: dict[str, Any] | None
    layout: Layout
    base_tokens: int
    sources: NDArray[np.intp]
    """For each row to write, padding included, the base's row that it keeps, or else -1."""
    pieces: Pieces
    init: Init
    seed: int
    trained: Mapping[str, Tensor] | None = None
    """The `Layout.parts` of a tuned checkpoint, whose new rows are copied in place of `init`."""

    @property
    def rows(self) -> int:
        return len(self.sources)

    @property
    def base_rows(self) -> int:
        return self.layout.embedding.shape[0]

    @property
    def added_parameters(self) -> int:
        return (self.rows - self.base_rows) * self.layout.parameters_per_row

    def write(self, folder: Path, output: Path) -> dict[str, Tensor]:
        """Write the shards and their index into `folder`, and return the written tensors by name.

        Each shard keeps its name and the order of its tensors. `output` is where the folder will end up.
        """
        streams = [[self._stream(tensor) for tensor in shard.tensors] for shard in self.shards]
        size = sum(stream.size for shard in streams for stream in shard)
        new_rows_size = len(self.pieces) * sum(tensor.row_bytes for tensor in self.layout.tensors)
        check_space(output, size + new_rows_size)
        written: dict[str, Tensor] = {}
        with progress("Writing the weights", size) as advance:
            for shard, contents in zip(self.shards, streams, strict=True):
                path = folder / shard.path.name
                # transformers 4 refuses a file that does not name its framework.
                write_shard(path, contents, {"format": "pt", **(shard.metadata or {})}, advance)
                written |= {tensor.name: tensor for tensor in read_shard(path).tensors}
        if self.index is not None:
            metadata = {**(self.index.get("metadata") or {}), "total_size": size}
            if isinstance(metadata.get("total_parameters"), int):
                metadata["total_parameters"] += self.added_parameters
            write_json(folder / INDEX, {**self.index, "metadata": metadata})
        for tensor in self.layout.biases:
            written[tensor.name] = replace(written[tensor.name], shape=(self.rows,))
        return written

    def _stream(self, stored: Tensor) -> Stream:
        tensor = next((tensor for tensor in self.layout.tensors if tensor.name == stored.name), None)
        if not tensor:
            return stored.unchanged()
        # A stored copy of a tied matrix must stay a copy, or transformers unties the two.
        part = self.layout.part_of(tensor)
        slope = (INPUT_SLOPE if part == "input" else OUTPUT_SLOPE) if self.init == "weighted" else 0.0
        seed = (self.seed, int(part == "input")) if self.init == "random" else None
        new = _NewTensor(tensor, self, slope, seed, self.trained.get(part) if self.trained else None)
        stream = tensor.with_rows(tensor.name, self.rows, new.blocks())
        return stream if tensor.shape == stored.shape else replace(stream, shape=(1, self.rows))


def open_layout(model: ModelFolder, tokens: int) -> tuple[list[Shard], dict[str, Any] | None, Layout]:
    """Return the shards, their index and the layout of a model whose tokenizer has `tokens` ids."""
    shards, index = open_weights(model)
    tensors = [tensor for shard in shards for tensor in shard.tensors]
    return shards, index, find_layout(model.name, model.config, tensors, tokens)


def _sources(change: Change, base_rows: int, pad_to: int) -> NDArray[np.intp]:
    size = max(base_rows, change.size) if isinstance(change, Plan) else len(change.sources)
    sources = np.full(math.ceil(size / pad_to) * pad_to, -1, np.intp)
    if isinstance(change, Plan):
        sources[:base_rows] = np.arange(base_rows)
    else:
        sources[list(change.kept)] = list(change.kept.values())
    sources[list(new_pieces(change))] = -1
    return np.where(sources < base_rows, sources, -1)  # a special token may have had no row


def plan_weights(
    base: ModelFolder, change: Change, last_token: int, init: Init | None, pad_to: int, seed: int
) -> NewWeights:
    """Open the model's weights and work out how they change. Nothing is written yet.

    `last_token` is the highest id that the model's tokenizer gives to text. It must already have a row.
    """
    tokens = change.base.size if isinstance(change, Plan) else change.base_size
    shards, index, layout = open_layout(base, tokens)
    base_rows, pieces = layout.embedding.shape[0], new_pieces(change)
    if (last := max([last_token, *(id for spelled in pieces.values() for id in spelled)])) >= base_rows:
        raise TokstatError(
            f"{base.name}: its tokenizer uses id {last:,}, and {layout.embedding.name} has only {base_rows:,} rows."
            " If you added tokens to it, call resize_token_embeddings and save the model first. Otherwise the"
            " tokenizer in that folder is not the model's own."
        )
    init = init or ("mean" if layout.tied else "weighted")
    return NewWeights(shards, index, layout, tokens, _sources(change, base_rows, pad_to), pieces, init, seed)
