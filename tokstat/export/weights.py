"""Writing a model's weights with rows for the new tokens, which are made from the rows of their base pieces."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tokstat.errors import TokstatError
from tokstat.export.base_model import INDEX, open_weights
from tokstat.export.layout import Layout, find_layout
from tokstat.export.tensors import FLOATS, Shard, Stream, Tensor, read_shard, write_shard
from tokstat.extend.plan import Plan
from tokstat.files import check_space
from tokstat.progress import progress
from tokstat.tokenizer.base import NewToken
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
class _GrownTensor:
    """One tensor with a row for each token, as it will be written. Only a block of it is ever in memory."""

    tensor: Tensor
    plan: Plan
    slope: float
    seed: tuple[int, int] | None
    """None unless the new rows are random."""

    @cached_property
    def moments(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The mean and standard deviation of each column, over the rows that stand for tokens."""
        ids = np.arange(min(self.plan.base.size, self.tensor.shape[0]))
        total, squares = np.zeros((2, self.tensor.width))
        for run in self.tensor.row_blocks(len(ids)):
            rows = self.tensor.rows(ids[run]).astype(np.float32)
            total += rows.sum(axis=0, dtype=np.float64)
            if self.seed is not None:
                squares += np.square(rows).sum(axis=0, dtype=np.float64)
        mean = total / len(ids)
        return mean, np.sqrt(np.maximum(squares / len(ids) - mean**2, 0))

    def new_rows(self, tokens: list[NewToken]) -> NDArray[Any]:
        rows = np.empty((len(tokens), self.tensor.width), np.float32)
        if self.seed is not None:
            mean, deviation = self.moments
            for row, token in zip(rows, tokens, strict=True):
                row[:] = mean + deviation * np.random.default_rng([*self.seed, token.id]).standard_normal(len(row))
            return rows.astype(FLOATS[self.tensor.dtype])
        # Tokens with the same number of pieces have the same weights, so they are computed together.
        lengths = np.array([len(token.pieces) for token in tokens])
        for length in np.unique(lengths).tolist():
            chosen = np.flatnonzero(lengths == length)
            pieces = np.array([tokens[index].pieces for index in chosen])
            total = np.zeros((len(chosen), self.tensor.width), np.float32)
            for ids, weight in zip(pieces.T, _piece_weights(length, self.slope).tolist(), strict=True):
                total += weight * self.tensor.rows(ids).astype(np.float32)
            rows[chosen] = total
        return rows.astype(FLOATS[self.tensor.dtype])

    def stream(self, count: int) -> Stream:
        return self.tensor.with_rows(self.tensor.name, count, self._blocks(count))

    def _blocks(self, count: int) -> Iterator[NDArray[Any]]:
        tokens = {token.id: token for token in self.plan.tokens}
        for run in self.tensor.row_blocks(count):
            ids = np.arange(run.start, run.stop)
            block = self.tensor.rows(ids[ids < self.tensor.shape[0]])
            if missing := len(ids) - len(block):
                # Pad with the mean row. Its logit is the mean logit, so its probability is at most 1 / tokens.
                # A row of zeros has logit 0, which beats every real token in GPT-2.
                filler = self.moments[0].astype(block.dtype)
                block = np.concatenate([block, np.tile(filler, (missing, 1))])
            if new := [tokens[id] for id in ids.tolist() if id in tokens]:
                block[[token.id - run.start for token in new]] = self.new_rows(new)
            yield block


@dataclass(frozen=True)
class GrownWeights:
    """A model's weights, and how they grow to fit a plan."""

    shards: list[Shard]
    index: dict[str, Any] | None
    layout: Layout
    plan: Plan
    rows: int
    """The number of rows after growing, padding included."""
    init: Init
    seed: int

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
        new_rows_size = len(self.plan.tokens) * sum(tensor.row_bytes for tensor in self.layout.tensors)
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
        return written

    def _stream(self, tensor: Tensor) -> Stream:
        layout = self.layout
        if tensor not in layout.tensors:
            return tensor.unchanged()
        # A stored copy of a tied matrix must stay a copy, or transformers unties the two.
        is_input = tensor is layout.embedding or (layout.tied and tensor is layout.head)
        slope = (INPUT_SLOPE if is_input else OUTPUT_SLOPE) if self.init == "weighted" else 0.0
        seed = (self.seed, int(is_input)) if self.init == "random" else None
        return _GrownTensor(tensor, self.plan, slope, seed).stream(self.rows)


def grow_weights(
    base: ModelFolder, plan: Plan, last_token: int, init: Init | None, pad_to: int, seed: int
) -> GrownWeights:
    """Open the model's weights and work out how they grow. Nothing is written yet.

    `last_token` is the highest id that the model's tokenizer gives to text. It must already have a row.
    """
    shards, index = open_weights(base)
    tensors = [tensor for shard in shards for tensor in shard.tensors]
    layout = find_layout(base.name, base.config, tensors, plan.base.size)
    base_rows = layout.embedding.shape[0]
    if (last := max(last_token, *(max(token.pieces) for token in plan.tokens))) >= base_rows:
        raise TokstatError(
            f"{base.name}: its tokenizer uses id {last:,}, and {layout.embedding.name} has only {base_rows:,} rows."
            " If you added tokens to it, call resize_token_embeddings and save the model first. Otherwise the"
            " tokenizer in that folder is not the model's own."
        )
    rows = math.ceil(max(base_rows, plan.size) / pad_to) * pad_to
    return GrownWeights(shards, index, layout, plan, rows, init or ("mean" if layout.tied else "weighted"), seed)
