"""Encoding training text: a chat through the model's chat template, and any other segment as ordinary text."""

import json
import unicodedata
from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np

from tokstat.corpus import Batch
from tokstat.corpus.fields import SPEAKERS, texts_in
from tokstat.corpus.reader import Turn
from tokstat.measure.encoding import ask
from tokstat.model.checkpoints import Checkpoint
from tokstat.progress import notice
from tokstat.tokenizer.vocabulary import Ids

_TEMPLATE_ROLES = ("system", "developer", "user", "assistant", "tool")
_NOT_TEXT = ("role", "from", "tool_calls", "tool_call_id", "name", "reasoning_content", "reasoning", "thinking")


def _message(turn: Mapping[str, Any]) -> dict[str, Any]:
    """Put a stored turn into the form that chat templates take."""
    named = str(turn.get("role") or turn.get("from")).lower()
    if (role := named if named in _TEMPLATE_ROLES else SPEAKERS.get(named)) not in _TEMPLATE_ROLES:
        raise ValueError(f"the role {named!r} is none of {', '.join(_TEMPLATE_ROLES)}")
    content = turn.get("content")
    if not isinstance(content, str):
        content = "\n".join(filter(None, texts_in({key: turn[key] for key in turn if key not in _NOT_TEXT})))
    return {key: turn[key] for key in _NOT_TEXT if turn.get(key) is not None} | {"role": role, "content": content}


class SegmentEncoder:
    """Encodes batches, and counts the chats that went through the template and those that could not."""

    def __init__(self, student: Checkpoint, separator: list[int], normalize: bool) -> None:
        self._student, self._separator, self._normalize = student, separator, normalize
        self.chats = self._plain_chats = 0
        self._cause = ""

    def _chat_ids(self, chat: Mapping[str, Any]) -> list[int]:
        tokenizer, start = self._student.auto_tokenizer, self._student.start
        if not tokenizer.chat_template:
            raise ValueError(f"{self._student.name} has no chat template")
        messages, tools = list(map(_message, chat["messages"])), chat["tools"] or None
        if chat["system"] and isinstance(chat["system"], str) and messages[0]["role"] != "system":
            messages.insert(0, {"role": "system", "content": chat["system"]})
        tools = json.loads(tools) if isinstance(tools, str) else tools
        text = tokenizer.apply_chat_template(messages, tools=tools, tokenize=False)
        text = unicodedata.normalize("NFC", text) if self._normalize else text
        ids: list[int] = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        # The template ends the last turn itself. As for any segment, the start token comes from the one before.
        return [*ids[ids[0] == start :], start]

    def _try_chat(self, batch: Batch, index: int) -> list[int] | None:
        if self._student.kind != "causal" or not isinstance(turn := batch.texts[index], Turn):
            return None
        try:
            ids = self._chat_ids(turn.chat)
        except Exception as error:  # noqa: BLE001 (a template may raise anything)
            self._plain_chats += 1
            self._cause = self._cause or f"{batch.place(index)}: {' '.join(str(error).split())[:200].rstrip('.')}"
            return None
        self.chats += 1
        return ids

    def encode(self, batch: Batch) -> tuple[Batch, Ids, list[int]]:
        """Return the segments, each one's ids with its separator, and their sizes. A chat's last turn stands for it."""
        tokenizer, separator = self._student.tokenizer, self._separator
        ids, sizes = ask(tokenizer, tokenizer.ids, batch, range(len(batch.texts))), list(map(len, batch.encoded))
        flat = np.insert(ids.flat, ids.bounds[1:].repeat(len(separator)), separator * len(batch.texts))
        plain = Ids(flat, ids.bounds + len(separator) * np.arange(len(ids.bounds)))
        if not any(isinstance(text, Turn) for text in batch.texts):
            return batch, plain, sizes
        records, kept = batch.record_numbers(0).tolist(), list[tuple[int, list[int], int]]()
        for _, group in groupby(range(len(records)), records.__getitem__):
            turns = list(group)
            if chat := self._try_chat(batch, turns[-1]):
                kept.append((turns[-1], chat, sum(sizes[turn] for turn in turns)))
            else:
                kept += [(turn, plain[turn].tolist(), sizes[turn]) for turn in turns]
        indexes, rows, kept_sizes = zip(*kept, strict=True)
        texts, numbers = [str(batch.texts[index]) for index in indexes], [records[index] for index in indexes]
        return Batch(batch.language, texts, batch.source, records=numbers), Ids.of(rows), list(kept_sizes)

    def report(self) -> None:
        if self._plain_chats:
            notice(
                f"{self._plain_chats:,} of {self._plain_chats + self.chats:,} chats cannot go through the chat "
                f"template, so their turns are trained on as ordinary text. The first is {self._cause}."
            )
