"""What llama.cpp does with a GGUF file beyond what the file states, as gguf_rules.toml lists it."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

_CONTRACTIONS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"


@dataclass(frozen=True)
class PreTokenizer:
    """One of the `pre_tokenizers` in gguf_rules.toml, which explains the fields."""

    names: list[str]
    patterns: list[str]
    looks_up_words: bool = False
    looks_up_lines: bool = False
    byte_level: bool = True
    later: str | None = None


@cache
def rules() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@cache
def pre_tokenizers() -> dict[str, PreTokenizer]:
    """The pre-tokenizers by name, each with its patterns written out."""
    tables, patterns = rules()["pre_tokenizers"], rules()["patterns"]
    found = (PreTokenizer(**table | {"patterns": [patterns[key] for key in table["patterns"]]}) for table in tables)
    return {name: one for one in found for name in one.names}


@cache
def newer_characters() -> list[range]:
    """The code points that are in Unicode, but not in the version that llama.cpp knows."""
    ends = (span.split("-") for span in rules()["newer_characters"].split())
    return [range(int(span[0], 16), int(span[-1], 16) + 1) for span in ends]


def as_in_llama_cpp(pattern: str) -> str:
    """Rewrite a pattern so that the tokenizers library, with its later Unicode, matches what llama.cpp does."""
    newer = "".join(rf"\x{{{span[0]:X}}}-\x{{{span[-1]:X}}}" for span in newer_characters())
    pattern = pattern.replace(_CONTRACTIONS, "(?:'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL]))")  # Unicode folds ſ to s
    return re.sub(r"\\p\{\w+\}", lambda category: f"[{category[0]}&&[^{newer}]]", pattern)
