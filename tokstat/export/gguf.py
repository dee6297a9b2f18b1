"""What it takes to convert a checkpoint to GGUF, and whether llama.cpp will then cut text as transformers does."""

import hashlib
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from tokstat.extend.auto_tokenizer import AutoEncoder
from tokstat.extend.conventions import Conventions
from tokstat.extend.llama_cpp import probe_ids, uses_probe
from tokstat.tokenizer.base import Source, Tokenizer
from tokstat.tokenizer.formats import load_file

SCRIPT = "extension/to_gguf.py"
CONVERTER = "llama.cpp/convert_hf_to_gguf.py"
Status = Literal["converts", "needs_script", "other_pattern", "no_sentencepiece"]

_SPACINGS = ["page  12", "one  two", " one", "one \n\ntwo ", "one\t\t(two)"]
_SCRIPT_TEXT = '''"""Runs llama.cpp's converter on this model, without changing the converter.

    python to_gguf.py PATH/convert_hf_to_gguf.py MODEL --outfile model.gguf

The converter finds a tokenizer's split pattern by a hash of the ids that it gives a probe text. This tokenizer has the
pattern of an older one and other ids, so the converter is given that tokenizer's hash.
"""

import hashlib
import os
import re
import runpy
import sys
from types import SimpleNamespace

KNOWN_HASH = "%s"
real_sha256 = hashlib.sha256


def sha256(data=b"", **options):
    if isinstance(data, bytes) and re.fullmatch(rb"\\[\\d+(, \\d+)+\\]", data):  # the probe's ids
        return SimpleNamespace(hexdigest=lambda: KNOWN_HASH)
    return real_sha256(data, **options)


del sys.argv[0]
if not sys.argv or not os.path.isfile(sys.argv[0]):
    sys.exit("Give the path of llama.cpp's convert_hf_to_gguf.py, and then its arguments.")
hashlib.sha256 = sha256
sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
'''


@dataclass(frozen=True)
class Gguf:
    status: Status
    known_hash: str | None = None
    """The hash by which the converter knows the tokenizer whose pattern this one has."""
    differing_text: str | None = None
    """A text that AutoTokenizer cuts differently from the tokenizer's file, which llama.cpp follows."""

    def after(self, earlier: "Gguf | None", own_hash: str | None) -> "Gguf":
        """Allow for a base that tokstat had already changed, and that the converter does not know either."""
        if not earlier or not self.known_hash:
            return self
        if earlier.known_hash:
            status: Status = "converts" if own_hash == earlier.known_hash else "needs_script"
            return replace(self, status=status, known_hash=earlier.known_hash)
        return earlier if earlier.status == "other_pattern" else self

    def command(self, model: str) -> str | None:
        """The command that converts the checkpoint in the folder `model`, if the result will be right."""
        if self.status not in ("converts", "needs_script"):
            return None
        script = [f"{model}/{SCRIPT}"] if self.status == "needs_script" else []
        return shlex.join(["python", *script, CONVERTER, model, "--outfile", "model.gguf"])

    @property
    def explanation(self) -> str:
        text = {
            "converts": "If llama.cpp's converter takes the base, it takes this model too.",
            "needs_script": "If llama.cpp's converter takes the base, it takes this model too, but only through the "
            "model's own script, which tells it the tokenizer's split pattern.",
            "other_pattern": "llama.cpp would cut text differently from transformers, since it does not have this "
            "tokenizer's split pattern. Its converter will stop, or will silently use another pattern. Do not use a "
            "GGUF of this model.",
            "no_sentencepiece": "llama.cpp may cut text differently from transformers. Its converter reads this kind "
            "of tokenizer from a SentencePiece file, which this model lacks. Do not use a GGUF of it without "
            "comparing the ids.",
        }[self.status]
        if self.differing_text:
            text += (
                f" llama.cpp cuts some white space differently from transformers, as in {self.differing_text!r}: it "
                "follows the tokenizer's file, and the model's class in transformers does not."
            )
        return text

    def summary(self, model: str) -> str:
        command = self.command(model)
        return f"{self.explanation} To convert it: `{command}`." if command else self.explanation

    def details(self, model: str) -> dict[str, str | None]:
        return {"status": self.status, "command": self.command(model)}

    def write_script(self, checkpoint: Path) -> None:
        if self.status == "needs_script":
            (checkpoint / SCRIPT).write_text(_SCRIPT_TEXT % self.known_hash, encoding="utf-8")


def probe_hash(tokenizer: Tokenizer, conventions: Conventions) -> str | None:
    """Hash the probe text's ids as the converter does, with the special tokens that frame a text."""
    if not uses_probe(tokenizer):
        return None
    named, ids = {name: id for id, name in conventions.names.items()}, list[int | None]()
    for name, _ in conventions.framing.single:
        found = tokenizer.token_id(name)
        ids += probe_ids(tokenizer) if name == "$A" else [named.get(name) if found is None else found]
    return hashlib.sha256(str(ids).encode()).hexdigest()


def _differing_text(tokenizer: Tokenizer, folder: Path, auto: AutoEncoder | None) -> str | None:
    """A model's class in transformers may rebuild the pipeline, and then treats white space in its own way."""
    if not auto or "ids" not in (loaded := auto(folder, _SPACINGS)):
        return None
    if not uses_probe(tokenizer) and tokenizer.format != "sentencepiece":
        tokenizer = load_file(path := min(folder.glob("*.model")), Source(path.name, ""))
    pairs = zip(_SPACINGS, tokenizer.ids(_SPACINGS).tolist(), loaded["ids"], strict=True)
    return next((text for text, ours, theirs in pairs if ours != theirs), None)


def assess(
    tokenizer: Tokenizer, own_hash: str | None, known_hash: str | None, folder: Path, auto: AutoEncoder | None
) -> Gguf:
    """Judge the tokenizer in `folder`. `known_hash` is that of a published tokenizer with its pattern, if any."""
    if not own_hash and not any(folder.glob("*.model")):
        return Gguf("no_sentencepiece")
    if own_hash and not known_hash:
        return Gguf("other_pattern")
    status: Status = "converts" if own_hash == known_hash else "needs_script"
    return Gguf(status, known_hash, _differing_text(tokenizer, folder, auto))
