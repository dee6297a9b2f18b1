"""What `tune` is asked to do: its inputs and output, and its settings with their defaults and limits."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from tokstat.corpus import Corpus
from tokstat.corpus.shares import Sampling
from tokstat.errors import TokstatError
from tokstat.files import expand_home
from tokstat.model.held_out import HeldOut

Train = Literal["rows", "lora", "all"]
DEFAULT_REPLAY = 1.0
DEFAULT_CONTEXT = 2048
"""The most tokens that are scored at once."""
_NOT_POSITIVE = ("train", "alpha", "replay", "seed", "gradient_checkpointing")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments of `tokstat.tune` that steer the training. They are documented there."""

    train: Train
    alpha: float = 0.5
    temperature: float = 2.0
    steps: int | None = None
    batch_size: int = 4
    accumulate: int = 1
    length: int = 256
    row_rate: float = 0.02
    learning_rate: float
    lora_rank: int = 16
    replay: float = 0
    held_out_segments: int = 50
    seed: int = 0
    save_every: int = 100
    gradient_checkpointing: bool = False

    def __post_init__(self) -> None:
        if self.train not in get_args(Train):
            raise TokstatError(f"--train takes {', '.join(get_args(Train))}, not {self.train!r}.")
        if not 0 <= self.alpha <= 1:
            raise TokstatError(f"--alpha must be from 0 (the teachers alone) to 1 (the text alone), not {self.alpha}.")
        if not 0 <= self.replay < math.inf:
            raise TokstatError(f"--replay must be 0 or more, not {self.replay}.")
        for name, value in vars(self).items():
            if name not in _NOT_POSITIVE and value is not None and not 0 < value < math.inf:
                raise TokstatError(f"--{name.replace('_', '-')} must be above 0, not {value}.")

    def signature(self) -> dict[str, Any]:
        """Return the settings that the result depends on. An interrupted run resumes only if they are unchanged.

        Format version 1 stores `held_out_segments` under the key `held_out`.
        """
        return {
            "held_out" if name == "held_out_segments" else name: value
            for name, value in asdict(self).items()
            if name not in ("save_every", "gradient_checkpointing") and (name != "replay" or value)
        }


@dataclass(frozen=True)
class Job:
    """What one call of `tune` reads and writes."""

    checkpoint: str | Path
    from_config: Path | None
    teachers: list[str]
    corpus: Corpus
    sampling: Sampling
    held_out: HeldOut | None
    base: str | None
    replay: float | None
    """None leaves it to the checkpoint and the corpus."""
    output: Path
    force: bool

    @property
    def inputs(self) -> list[Path]:
        """The files and folders that the output must not replace."""
        paths = [*map(expand_home, [self.checkpoint, *self.teachers, *filter(None, [self.base])]), *self.corpus.paths]
        if self.from_config:
            paths.append(self.from_config)
        if self.held_out:
            paths += self.held_out.corpus.paths
        return paths


def default_learning_rate(train: Train, random_weights: bool) -> float:
    """Return AdamW's learning rate, which applies to every trained weight except the new tokens' rows."""
    if random_weights:
        return 1e-3
    return 2e-4 if train == "lora" else 2e-5
