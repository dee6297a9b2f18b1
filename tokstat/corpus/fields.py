"""The fields of a record, and the text in them."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from tokstat.corpus.json_records import Record
from tokstat.corpus.names import CHAT_NAMES, INSTRUCTION_NAMES, ROLE_NAMES, plain_name
from tokstat.corpus.source import LeftOut

Field = tuple[str, ...]
"""The keys that lead to a value, which users write with dots between: translation.en."""
_ASKED = ("instruction", "input", "prompt", "human", "user")
_ANSWERED = ("output", "response", "completion", "assistant", "bot")
_TURN = (
    ("reasoning_content", "reasoning", "thinking", "content"),
    ("value",),
    ("text",),
    ("parts",),
    ("message",),
    ("data",),
    ("system", *_ASKED, *_ANSWERED),
)
"""Where a turn has its text: in the first of these groups of keys that holds any."""
_IDENTIFIER = re.compile(r"[\W\d_]*|(?=.*[\d_/@])[!-~]+|\d{4}-\d\d-\d\d[ T][\d:.+Z]+|true|false", re.IGNORECASE)
_TOOL_CALL, _TOOL_RESULT = LeftOut.of("tool call"), LeftOut.of("tool result")
_UNKNOWN_TURN = LeftOut.of("turn with its text under an unknown key")
_BESIDE_TURN = LeftOut.of("field with further text inside a turn")


def has_words(text: str) -> bool:
    """Whether it is more than a number, a date, an id or an address."""
    return not _IDENTIFIER.fullmatch(text.strip()[:200])


def is_phrase(text: str) -> bool:
    """Whether it is more than one ASCII word, as a label is."""
    return (" " in text.strip() or not text.isascii()) and has_words(text)


def is_sentence(text: str) -> bool:
    return unicodedata.category(text.rstrip()[-1]) in ("Po", "Pf", "Pi") and has_words(text)


def is_passage(text: str) -> bool:
    """Whether it is more than a name or a title: a sentence, or as long as one, since Thai ends none with a stop."""
    return is_phrase(text) and (len(text) > 100 or is_sentence(text))


def is_written_out(text: str) -> bool:
    """Whether it is an object, or a list of objects or strings, as JSON or Python prints it."""
    return bool(re.fullmatch(r"""(?s)\[?\s*\{\s*(["'])[^"']+\1\s*:.*[]}]|\[\s*["'].*["']\]""", text.strip()))


def holds(test: Callable[[str], bool], value: Any) -> bool:
    if isinstance(value, list | dict):
        return any(holds(test, item) for item in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and test(value)


@lru_cache(maxsize=256)
def tool_traffic(name: str) -> LeftOut | None:
    """What a role, a block's type or a key stands for in the chat formats of OpenAI, Anthropic, Google and ShareGPT."""
    if re.fullmatch(r"(\w+_)?(tool|function)[-_]?(calls?|use)", name, re.IGNORECASE):
        return _TOOL_CALL
    results = r"(\w+_)?(tool|function)([-_]?(call_)?(output|response|result)s?)?|observation|ipython"
    return _TOOL_RESULT if re.fullmatch(results, name, re.IGNORECASE) else None


def _unless_tagged(text: str) -> str:
    """Hermes and Qwen write a tool call or its result as a turn that is all within a tag."""
    tag = re.fullmatch(r"(?s)\s*<(\w+)>.*</\1>\s*", text) if "</" in text[-40:] else None
    return traffic if tag and (traffic := tool_traffic(tag[1])) is not None else text


def _turn_texts(turn: dict[str, Any]) -> list[str]:
    for name in (*map(turn.get, (*ROLE_NAMES, "type")), value_at(turn, ("author", "role"))):
        if isinstance(name, str) and (traffic := tool_traffic(name)) is not None:
            return [traffic]
    tools: list[str] = [traffic for key in turn if (traffic := tool_traffic(str(key))) is not None and turn[key]]
    if isinstance(runs := turn.get("text"), list) and set(map(type, runs)) == {str, dict}:
        turn = turn | {"text": "".join(texts_in(runs))}  # one message, cut where its formatting changes
    for keys in _TURN:
        if texts := [text for key in keys if key in turn for text in texts_in(turn[key])]:
            others = [key for key in turn if key not in keys and tool_traffic(str(key)) is None]
            unread = [_BESIDE_TURN for key in others if holds(is_passage, turn[key])]
            return [*map(_unless_tagged, texts), *tools, *unread]
    return tools or ([_UNKNOWN_TURN] if holds(is_phrase, turn) else [])


def texts_in(value: Any) -> list[str]:
    """The text in a string, a list of them, or chat messages. What is not measured gives a `LeftOut`."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, list | tuple):
        return [text for item in value for text in texts_in(item)]
    if isinstance(value, dict):
        return _turn_texts(value)
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and value == value  # NaN is a blank
    return [str(value)] if is_number else []


def is_list(value: Any) -> bool:
    """A list, or one written out in a cell."""
    return isinstance(value, list) or (isinstance(value, str) and bool(re.match(r"""\[\s*[{"']""", value)))


def value_at(record: Any, field: Field) -> Any:
    """A field within a list gives a list of values."""
    for depth, key in enumerate(field):
        if isinstance(record, list):
            return [value_at(item, field[depth:]) for item in record]
        record = record.get(key) if isinstance(record, dict) else None
    return record


def _is_conversation(key: str, texts: list[str]) -> bool:
    is_named = plain_name(key) in (*CHAT_NAMES, *INSTRUCTION_NAMES)
    return any(texts) or (is_named and not any(text is _UNKNOWN_TURN for text in texts))


def fields_of(record: Record, parent: Field = ()) -> Iterator[Field]:
    """Nested fields too, also those in a list of objects that is not a conversation."""
    for key, value in record.items():
        inner = [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]
        if inner and isinstance(value, list) and _is_conversation(key, texts_in(value)):
            inner = []
        if inner and len(parent) < 4:
            yield from dict.fromkeys(field for item in inner for field in fields_of(item, (*parent, key)))
        else:
            yield (*parent, key)
