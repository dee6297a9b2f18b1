"""Load a folder with transformers' `AutoTokenizer`, and report how it behaves.

Unless transformers is already imported, this file runs as a script in a process of its own that cannot import torch,
which halves the time. So it imports nothing of tokstat.
"""

import gc
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

AutoEncoder = Callable[[Path, list[str]], dict[str, Any]]
"""Returns what `describe` finds in a folder, plus the texts' `ids`. If loading fails, it returns only an `error`."""

SETTINGS = ("padding_side", "truncation_side", "model_input_names", "model_max_length", "clean_up_tokenization_spaces")
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
_STAGES = ("normalizer", "pre_tokenizer", "decoder")
_PROBE = "The first of 12 words."


def _framing(loaded: Any, *texts: str) -> list[list[Any]]:
    """Each token around the texts with its type id; `$A` and `$B` stand for the texts."""
    typed = {"return_token_type_ids": True} if hasattr(loaded, "backend_tokenizer") else {}
    found = loaded(*texts, return_special_tokens_mask=True, **typed)
    ids, left_of_first = found["input_ids"], len(loaded(texts[0], add_special_tokens=False)["input_ids"])
    parts: list[list[Any]] = []
    for id, special, kind in zip(ids, found["special_tokens_mask"], found.get("token_type_ids", [0] * len(ids))):  # noqa: B905
        part = [loaded.convert_ids_to_tokens(id) if special else "$A" if left_of_first > 0 else "$B", kind]
        left_of_first -= not special
        if special or part not in parts:
            parts.append(part)
    return parts


def _empty_target(loaded: Any) -> list[str]:
    """The tokens around a text that the model is to write. In a translation model they name its language."""
    return list(loaded.convert_ids_to_tokens(loaded(text_target="")["input_ids"]))


def _padding(loaded: Any) -> list[Any]:
    """The side on which a short text is padded, and the token."""
    short, row = loaded("a")["input_ids"], loaded(["a", _PROBE], padding=True)["input_ids"][0]
    side = "right" if row[: len(short)] == short else "left"
    return [side, loaded.convert_ids_to_tokens(row[-1 if side == "right" else 0])]


def _added(loaded: Any) -> dict[str, Any]:
    tokens = loaded.added_tokens_decoder.items()
    return {
        token.content: {"id": id, "content": token.content, **{flag: getattr(token, flag) for flag in _FLAGS}}
        for id, token in tokens
    }


def _templates(loaded: Any) -> Any:
    if type(loaded).__name__ == "MistralCommonBackend":
        raise NotImplementedError  # it formats chats in code
    return loaded.chat_template


def _chat_ids(loaded: Any) -> list[int]:
    """The ids that the chat template puts around the turns of a chat, with and without a system prompt and tools."""
    turns = [{"role": role, "content": "A."} for role in ("system", "user", "assistant", "user", "assistant")]
    tool = {"type": "function", "function": {"name": "f", "description": "A.", "parameters": {"type": "object"}}}
    ids: set[int] = set()
    for first, last, tools in product((0, 1), (4, 5), (None, [tool])):
        with suppress(Exception):  # a template may refuse a system prompt or tools
            options = {"tools": tools, "add_generation_prompt": last == 4, "return_dict": False}
            ids.update(loaded.apply_chat_template(turns[first:last], **options))
    return sorted(ids)


def _stages(loaded: Any) -> dict[str, Any]:
    stages = {name: getattr(loaded.backend_tokenizer, name) for name in _STAGES}
    return {name: None if stage is None else json.loads(stage.__getstate__()) for name, stage in stages.items()}


def describe(loaded: Any) -> dict[str, Any]:
    """Find a tokenizer's roles, framing, padding and templates. Features that its class lacks are left out."""
    questions: dict[str, Callable[[], Any]] = {
        "class": lambda: type(loaded).__name__,
        "size": lambda: len(loaded),
        "roles": lambda: {role: name for role, name in loaded.special_tokens_map.items() if isinstance(name, str)},
        "special": lambda: sorted(set(loaded.all_special_tokens)),
        "added": partial(_added, loaded),
        "single": partial(_framing, loaded, "a"),
        "pair": partial(_framing, loaded, "a", "b"),
        "target": partial(_empty_target, loaded),
        "translator": lambda: type(loaded).__name__ if hasattr(loaded, "src_lang") else None,
        "padding": partial(_padding, loaded),
        "chat_template": partial(_templates, loaded),
        "chat_ids": partial(_chat_ids, loaded),
        "stages": partial(_stages, loaded),
        **{name: partial(getattr, loaded, name) for name in SETTINGS},
    }
    found = {}
    for name, ask in questions.items():
        with suppress(Exception):
            found[name] = ask()
    return found


def _encode_here(folder: Path | str, texts: list[str]) -> dict[str, Any]:
    try:
        from transformers import AutoTokenizer

        loaded = AutoTokenizer.from_pretrained(str(folder), trust_remote_code=False, local_files_only=True)
        if hasattr(loaded, "backend_tokenizer") and getattr(loaded.backend_tokenizer.model, "dropout", None):
            loaded.backend_tokenizer.model.dropout = None  # it skips merges at random
        ids = loaded(texts, add_special_tokens=False, verbose=False)["input_ids"] if texts else []
        return describe(loaded) | {"ids": ids}
    except Exception as error:  # noqa: BLE001 (tokenizers raises plain Exception)
        if "trust_remote_code" in str(error):
            return {"error": "it is code in the repository, which tokstat never runs"}
        return {"error": (str(error).strip().splitlines() or [type(error).__name__])[0]}


def _encode_in(process: subprocess.Popen[bytes], folder: Path, texts: list[str]) -> dict[str, Any]:
    assert process.stdin and process.stdout
    try:
        process.stdin.write(json.dumps([str(folder), texts]).encode() + b"\n")
        process.stdin.flush()
        return dict(json.loads(process.stdout.readline()))
    except (OSError, ValueError):
        return {"error": "its process ended, perhaps for lack of memory"}


@contextmanager
def auto_encoder() -> Iterator[AutoEncoder | None]:
    """Yield an `AutoEncoder`, or None if transformers is not installed."""
    if sys.modules.get("transformers"):
        yield _encode_here
    elif not find_spec("transformers"):
        yield None
    else:
        command, pipe = [sys.executable, "-P", __file__], subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        try:
            yield partial(_encode_in, process)
        finally:
            process.kill()
            process.communicate()


if __name__ == "__main__":
    sys.modules["torch"] = None  # type: ignore[assignment]
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # numpy's idle threads would spin
    gc.set_threshold(50_000)  # modules and vocabularies are many small objects, which it would scan again and again
    replies = sys.stdout
    with redirect_stdout(sys.stderr):
        with suppress(Exception):  # the slow part, done before the first request; a failure is reported with that
            from transformers import AutoTokenizer  # noqa: F401
        for request in sys.stdin:
            print(json.dumps(_encode_here(*json.loads(request))), file=replies, flush=True)
