"""Rows for the new tokens, made from the rows of their base pieces, and rows that only fill a matrix out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tokstat.export.layout import Layout
from tokstat.export.tensors import FLOATS, Stream, Tensor
from tokstat.extend.plan import NewToken, Plan

Init = Literal["mean", "weighted", "random"]

# Piece `i` weighs exp(slope * i). A model reads a word's meaning off its last pieces, and starts one with its first.
INPUT_SLOPE = 0.5
OUTPUT_SLOPE = -1.0


def piece_weights(count: int, slope: float) -> NDArray[np.float64]:
    exponents = slope * np.arange(count)
    weights = np.exp(exponents - exponents.max())
    return np.asarray(weights / weights.sum())


@dataclass(frozen=True)
class Growth:
    """One tensor with a row for each token, as it will be written. Only a block of it is ever in memory."""

    tensor: Tensor
    plan: Plan
    slope: float
    seed: tuple[int, int] | None
    """Set for random rows."""

    @cached_property
    def moments(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The mean and standard deviation of each column, over the rows that stand for tokens."""
        ids = np.arange(min(self.plan.base.size, self.tensor.shape[0]))
        total, squares = np.zeros((2, self.tensor.width))
        for run in self.tensor.runs(len(ids)):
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
        # Tokens of one length share their weights, so each place in them is one vector operation.
        lengths = np.array([len(token.pieces) for token in tokens])
        for length in np.unique(lengths).tolist():
            chosen = np.flatnonzero(lengths == length)
            pieces = np.array([tokens[index].pieces for index in chosen])
            total = np.zeros((len(chosen), self.tensor.width), np.float32)
            for ids, weight in zip(pieces.T, piece_weights(length, self.slope).tolist(), strict=True):
                total += weight * self.tensor.rows(ids).astype(np.float32)
            rows[chosen] = total
        return rows.astype(FLOATS[self.tensor.dtype])

    def grown(self, count: int) -> Stream:
        return self.tensor.with_rows(self.tensor.name, count, self._blocks(count))

    def _blocks(self, count: int) -> Iterator[NDArray[Any]]:
        tokens = {token.id: token for token in self.plan.tokens}
        for run in self.tensor.runs(count):
            ids = np.arange(run.start, run.stop)
            block = self.tensor.rows(ids[ids < self.tensor.shape[0]])
            if missing := len(ids) - len(block):
                # The mean row's logit is the mean logit: it never wins, and its probability is at most 1 / tokens.
                # A row of zeros has logit 0, which beats every real token in GPT-2.
                filler = self.moments[0].astype(block.dtype)
                block = np.concatenate([block, np.tile(filler, (missing, 1))])
            if new := [tokens[id] for id in ids.tolist() if id in tokens]:
                block[[token.id - run.start for token in new]] = self.new_rows(new)
            yield block


def plan_growth(layout: Layout, plan: Plan, init: Init, seed: int) -> dict[str, Growth]:
    """How each of the layout's tensors grows, by its name."""
    growths = {}
    for tensor in layout.tensors:
        # A stored copy of a tied matrix must stay a copy, or transformers unties the two.
        is_input = tensor is layout.embedding or (layout.tied and tensor is layout.head)
        slope = (INPUT_SLOPE if is_input else OUTPUT_SLOPE) if init == "weighted" else 0.0
        growths[tensor.name] = Growth(tensor, plan, slope, (seed, int(is_input)) if init == "random" else None)
    return growths
