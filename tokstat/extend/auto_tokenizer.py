"""What transformers' `AutoTokenizer` makes of a folder.

Unless transformers is already imported, this file runs as a script in a process of its own that cannot import torch,
which halves the time and can import on another core while tokens are learned.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

AutoEncoder = Callable[[Path, list[str]], dict[str, Any]]
"""Gives a folder's `size`, `added` tokens and the texts' `ids`; or the `error` that it ended in. Call it once."""


def _encode(folder: str, texts: list[str]) -> dict[str, Any]:
    from transformers import AutoTokenizer

    loaded = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    ids = loaded(texts, add_special_tokens=False, verbose=False)["input_ids"]
    return {"size": len(loaded), "added": loaded.get_added_vocab(), "ids": ids}


def _encode_here(folder: Path, texts: list[str]) -> dict[str, Any]:
    try:
        return _encode(str(folder), texts)
    except Exception as error:  # noqa: BLE001 (tokenizers raises plain Exception)
        return {"error": str(error)}


def _encode_in(process: subprocess.Popen[bytes], folder: Path, texts: list[str]) -> dict[str, Any]:
    output, errors = process.communicate(json.dumps([str(folder), texts]).encode())
    if process.returncode:
        return {"error": (errors.decode(errors="replace").strip().splitlines() or ["it was killed"])[-1]}
    return dict(json.loads(output.splitlines()[-1]))


@contextmanager
def auto_encoder() -> Iterator[AutoEncoder | None]:
    """None where transformers is not installed."""
    if sys.modules.get("transformers"):
        yield _encode_here
    elif not find_spec("transformers"):
        yield None
    else:
        pipe = subprocess.PIPE
        with subprocess.Popen([sys.executable, "-P", __file__], stdin=pipe, stdout=pipe, stderr=pipe) as process:
            try:
                yield partial(_encode_in, process)
            finally:
                process.kill()


if __name__ == "__main__":
    sys.modules["torch"] = None  # type: ignore[assignment]
    from transformers import AutoTokenizer  # noqa: F401 (the slow part, done before the folder exists)

    print(json.dumps(_encode(*json.load(sys.stdin))))
