"""What transformers' `AutoTokenizer` makes of a folder.

Unless transformers is already imported, this file runs as a script in a process of its own that cannot import torch,
which halves the time and leaves the other core free.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any


def _encode(folder: str, texts: list[str]) -> dict[str, Any]:
    from transformers import AutoTokenizer

    loaded = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    ids = loaded(texts, add_special_tokens=False, verbose=False)["input_ids"]
    return {"size": len(loaded), "added": loaded.get_added_vocab(), "ids": ids}


def encode_with_auto_tokenizer(folder: Path, texts: list[str]) -> dict[str, Any]:
    """Its `size`, `added` tokens and the texts' `ids`; or the `error` that it ended in."""
    if "transformers" in sys.modules:
        try:
            return _encode(str(folder), texts)
        except Exception as error:  # noqa: BLE001 (tokenizers raises plain Exception)
            return {"error": str(error)}
    command = [sys.executable, "-P", __file__, str(folder)]
    done = subprocess.run(command, input=json.dumps(texts).encode(), capture_output=True, check=False)
    if done.returncode:
        return {"error": (done.stderr.decode(errors="replace").strip().splitlines() or ["it was killed"])[-1]}
    return dict(json.loads(done.stdout.splitlines()[-1]))


if __name__ == "__main__":
    sys.modules["torch"] = None  # type: ignore[assignment]
    print(json.dumps(_encode(sys.argv[1], json.load(sys.stdin))))
