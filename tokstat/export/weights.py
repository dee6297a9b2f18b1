"""The grown checkpoint's safetensors files, and the new rows by themselves."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tokstat.export.embeddings import Growth
from tokstat.export.layout import Layout
from tokstat.export.tensors import Shard, Stream, Tensor, read_shard, write_shard
from tokstat.files import check_space
from tokstat.progress import progress


def write_weights(
    folder: Path, shards: Sequence[Shard], growths: Mapping[str, Growth], rows: int, output: Path
) -> dict[str, Tensor]:
    """Write each shard under its own name, with the same tensors in the same order. Returns what is then on disk."""
    streams = [
        [growths[tensor.name].grown(rows) if tensor.name in growths else tensor.unchanged() for tensor in shard.tensors]
        for shard in shards
    ]
    size = sum(stream.size for shard in streams for stream in shard)
    needed = size + sum(len(growth.plan.tokens) * growth.tensor.row_bytes for growth in growths.values())
    check_space(output, needed)
    with progress("Writing the weights", size) as advance:
        for shard, contents in zip(shards, streams, strict=True):
            # transformers 4 refuses a file that does not name its framework.
            write_shard(folder / shard.path.name, contents, {"format": "pt", **(shard.metadata or {})}, advance)
    return {tensor.name: tensor for shard in shards for tensor in read_shard(folder / shard.path.name).tensors}


def grown_index(index: Mapping[str, Any], written: Mapping[str, Tensor], added_parameters: int) -> dict[str, Any]:
    metadata = {**(index.get("metadata") or {}), "total_size": sum(tensor.size for tensor in written.values())}
    if isinstance(metadata.get("total_parameters"), int):
        metadata["total_parameters"] += added_parameters
    return {**index, "metadata": metadata}


def write_new_rows(path: Path, layout: Layout, written: Mapping[str, Tensor], new_ids: Sequence[int]) -> None:
    """Copy the new rows out of the written checkpoint, under names that are the same for every model."""
    ids = np.array(new_ids, "<i8")
    parts = {"input": layout.embedding, "output": None if layout.tied else layout.head}
    # An untied BERT stores a second bias that it does not use; the decoder's own has the longer name.
    parts["bias"] = max(layout.biases, key=lambda bias: len(bias.name), default=None)

    def copy(name: str, tensor: Tensor) -> Stream:
        return tensor.with_rows(name, len(ids), (tensor.rows(ids[run]) for run in tensor.runs(len(ids))))

    streams = [Stream("ids", "I64", ids.shape, ids.nbytes, [ids.tobytes()])]
    streams += [copy(name, written[tensor.name]) for name, tensor in parts.items() if tensor]
    with progress("Writing the new rows", sum(stream.size for stream in streams)) as advance:
        write_shard(path, streams, {"format": "pt", "tokstat_version": "1"}, advance)
