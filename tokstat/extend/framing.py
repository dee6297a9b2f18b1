"""The special tokens that a tokenizer puts around a text, and around a pair of texts."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import tokenizers

Parts = list[list[Any]]
"""Each token with its type id, as in `[["<s>", 0], ["$A", 0]]`; `$A` and `$B` stand for the texts."""


@dataclass(frozen=True)
class Framing:
    single: Parts
    pair: Parts

    @classmethod
    def repeating(cls, single: Parts) -> Self:
        """A pair is two single texts, as transformers frames it for `add_bos_token` and `add_eos_token`."""
        return cls(single, single + [["$B" if name == "$A" else name, 1] for name, _ in single])

    @classmethod
    def between(cls, opening: str | None, closing: str | None) -> Self:
        return cls.repeating([[name, 0] for name in (opening, "$A", closing) if name])

    @classmethod
    def of(cls, post_processor: dict[str, Any] | None) -> Self:
        """What a tokenizer.json's post-processor does."""
        model = {"type": "WordLevel", "vocab": {"$A": 0, "$B": 1}, "unk_token": "$A"}
        probe = tokenizers.Tokenizer.from_str(json.dumps({"model": model, "post_processor": post_processor}))
        encodings = probe.encode("$A"), probe.encode("$A", "$B")
        return cls(*([list(part) for part in zip(one.tokens, one.type_ids, strict=True)] for one in encodings))

    def post_processor(self, id_of: Callable[[str], int | None]) -> dict[str, Any]:
        def template(parts: Parts) -> list[dict[str, Any]]:
            return [
                {"Sequence": {"id": name[1], "type_id": kind}}
                if name in ("$A", "$B")
                else {"SpecialToken": {"id": name, "type_id": kind}}
                for name, kind in parts
            ]

        names = [name for name, _ in self.single + self.pair if name not in ("$A", "$B")]
        return {
            "type": "TemplateProcessing",
            "single": template(self.single),
            "pair": template(self.pair),
            "special_tokens": {name: {"id": name, "ids": [id_of(name)], "tokens": [name]} for name in names},
        }
