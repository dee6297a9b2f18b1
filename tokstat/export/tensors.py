"""Reading and writing safetensors files a block at a time.

The library's own writer needs every tensor in memory at once, and its numpy reader has no bf16.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from tokstat.errors import TokstatError

BLOCK_BYTES = 4 << 20
FLOATS: dict[str, np.dtype[Any]] = {
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "F16": np.dtype("<f2"),
    "F32": np.dtype("<f4"),
    "F64": np.dtype("<f8"),
}


@dataclass(frozen=True)
class Stream:
    """A tensor to be written. Its bytes are produced while it is written."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    size: int
    blocks: Iterable[bytes]


@dataclass(frozen=True)
class Tensor:
    """A tensor on disk: `size` bytes of `path`, from `start`."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    size: int
    path: Path
    start: int

    @property
    def width(self) -> int:
        """The number of values in a row. A bias has one."""
        return math.prod(self.shape[1:])

    @property
    def row_bytes(self) -> int:
        return self.size // self.shape[0]

    def blocks(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            file.seek(self.start)
            for done in range(0, self.size, BLOCK_BYTES):
                yield file.read(min(BLOCK_BYTES, self.size - done))

    def unchanged(self) -> Stream:
        return Stream(self.name, self.dtype, self.shape, self.size, self.blocks())

    def with_rows(self, name: str, count: int, blocks: Iterable[NDArray[Any]]) -> Stream:
        """Return a tensor of this dtype and width whose `count` rows come from `blocks`."""
        shape = (count, *self.shape[1:])
        return Stream(name, self.dtype, shape, count * self.row_bytes, (block.tobytes() for block in blocks))

    def row_blocks(self, count: int) -> Iterator[slice]:
        """Split `count` rows into slices of at most a block each."""
        step = max(1, BLOCK_BYTES // self.row_bytes)
        return (slice(start, min(start + step, count)) for start in range(0, count, step))

    def rows(self, ids: NDArray[np.intp]) -> NDArray[Any]:
        """Read these rows. The file is not memory-mapped, since mapped pages count toward a job's memory limit."""
        rows = np.empty((len(ids), self.width), FLOATS[self.dtype])
        raw = rows.view(np.uint8)
        starts = np.flatnonzero(np.diff(ids, prepend=-2) != 1).tolist()
        with self.path.open("rb") as file:
            for start, end in zip(starts, [*starts[1:], len(ids)], strict=False):
                file.seek(self.start + int(ids[start]) * self.row_bytes)
                file.readinto(raw[start:end].data)
        return rows


@dataclass(frozen=True)
class Shard:
    """One safetensors file, with its tensors in the order in which they are stored."""

    path: Path
    tensors: list[Tensor]
    metadata: Mapping[str, str] | None


def read_shard(path: Path) -> Shard:
    """Read a file's header. The library checks the file, but does not say where each tensor starts."""
    try:
        with safe_open(path, "numpy"), path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(length))
    except (SafetensorError, OSError) as error:
        raise TokstatError(
            f"{path}: not a whole safetensors file ({error}). Download it again; in a git clone, run git lfs pull."
        ) from error
    metadata = header.pop("__metadata__", None)
    tensors = []
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        start, end = entry["data_offsets"]
        tensors.append(Tensor(name, entry["dtype"], tuple(entry["shape"]), end - start, path, 8 + length + start))
    return Shard(path, tensors, metadata)


def write_shard(
    path: Path, streams: Sequence[Stream], metadata: Mapping[str, str] | None, advance: Callable[[int], object]
) -> None:
    """Write a safetensors file and check it. `advance` is called with the size of each block."""
    header: dict[str, Any] = {} if metadata is None else {"__metadata__": metadata}
    end = 0
    for stream in streams:
        header[stream.name] = {"dtype": stream.dtype, "shape": stream.shape, "data_offsets": [end, end + stream.size]}
        end += stream.size
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)  # so that readers can map the tensors aligned
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for stream in streams:
            for block in stream.blocks:
                advance(file.write(block))
    read_shard(path)
