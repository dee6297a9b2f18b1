"""A score is a function of summed per-item counts, so its interval and its test need no second pass of the model."""

import hashlib
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokstat.corpus import Reading
from tokstat.measure.intervals import Statistic, statistic_interval, statistic_p_value
from tokstat.measure.metrics import Row
from tokstat.measure.tally import Blocks
from tokstat.render.views import UNKNOWN, Column, label

MODEL = label("model", lambda row: row["model"] + (" †" if row.get("lossy") else ""))


def ratio(sums: NDArray[np.float64]) -> float:
    return float(sums[0] / sums[1])


@dataclass(frozen=True)
class Score:
    counts: NDArray[np.float64]
    """A row for each item, in the order of the file."""
    documents: Sequence[int] | None = None
    statistic: Statistic = ratio
    records: Sequence[int] | None = None
    """Each item's record, such as a conversation, which is resampled whole."""

    @cached_property
    def blocks(self) -> NDArray[np.float64]:
        """The counts summed over the blocks that `compare` would resample."""
        known = self.records if self.documents is None else self.documents
        units = np.arange(len(self.counts)) if known is None else np.asarray(known)
        sizes = Blocks.of(units, np.ones_like(units), self.documents is not None).units()
        sizes = sizes[sizes > 0]
        return np.add.reduceat(self.counts, np.cumsum(sizes) - sizes)


def share_of(
    hits: Sequence[bool], documents: Sequence[int] | None = None, records: Sequence[int] | None = None
) -> Score:
    return Score(np.column_stack([hits, np.ones(len(hits))]), documents, records=records)


@dataclass(frozen=True)
class Outcome:
    """What one model did on one group of a task's items: a language, a subject, or all of them."""

    facts: Row
    scores: dict[str, Score]
    translations: list[str] | None = None

    def fields(self, first: "Outcome", seed: int) -> Row:
        """Each score with its 95% interval, and the p-value of its difference from the first model's."""
        row = dict(self.facts)
        for name, score in self.scores.items():
            value, other = score.statistic(score.counts.sum(axis=0)), first.scores[name]
            low, high = statistic_interval(score.blocks, score.statistic, seed) or (None, None)
            p_value = None if first is self else statistic_p_value(score.blocks, other.blocks, score.statistic, seed)
            row |= {name: value, f"{name}_low": low, f"{name}_high": high, f"{name}_p_value": p_value}
        return row


def score_columns(heading: str, name: str, spec: str, rows: Sequence[Row]) -> list[Column]:
    """A score, its interval and, where models stand side by side, its p-value."""

    def interval(row: Row) -> str:
        return UNKNOWN if row[f"{name}_low"] is None else f"{row[f'{name}_low']:{spec}}–{row[f'{name}_high']:{spec}}"

    def p_value(row: Row) -> str:
        value = row[f"{name}_p_value"]
        return UNKNOWN if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"

    tested = any(row[f"{name}_p_value"] is not None for row in rows)
    return [Column(heading, name, spec), Column("95% interval", interval), *[Column("p", p_value)] * tested]


def choose(count: int, reading: Reading) -> list[int]:
    """The items that --limit and --sample leave, in order."""
    chosen = list(range(count)[: reading.limit])
    return sorted(random.Random(reading.seed).sample(chosen, min(reading.sample or count, len(chosen))))


def content_hash(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
