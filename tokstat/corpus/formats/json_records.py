"""JSON and JSONL, streamed one record at a time.

The `json` module parses every value, and `_Scanner` only finds where each record starts. Streaming parsers such as
ijson give no line numbers, reject NaN and raw tabs, and replace a lone surrogate instead of reporting it.
"""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from tokstat.corpus.fields import CHAT_NAMES, ROLE_NAMES, TEXT_NAMES, Record, plain_name
from tokstat.corpus.file import RECORD_BYTES, File
from tokstat.errors import TokstatError

# A raw tab inside a string is invalid JSON, but its meaning is clear, so it is accepted.
_DECODER = json.JSONDecoder(strict=False)
_WRAPPERS = ("data", "records", "rows", "items", "examples")
_TURN_KEYS = frozenset([*ROLE_NAMES, "content", "value", "parts", "name", "tool_calls", "tool_call_id"])
_MOST_TURNS = 10_000
_NEXT = re.compile(r"\S")


def _invalid(file: File, line: int, error: Exception | str) -> TokstatError:
    reason = error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else str(error)
    return TokstatError(f"{file.place(line)}: not valid JSON ({reason}). Fix it, or export the file again.")


def _record(value: Any) -> Record:
    return value if isinstance(value, dict) else {"text": value}


def jsonl_records(file: File, size: int) -> Iterator[tuple[int, Record]]:
    """Yield (line number, record) for each line that is not blank, reading `size` bytes at a time."""
    for first, lines in file.lines(RECORD_BYTES, size):
        for number, line in enumerate(lines, first):
            if line and not line.isspace():
                try:
                    value = _DECODER.decode(line.removeprefix("\ufeff"))  # files joined by cat keep their BOMs
                except (ValueError, RecursionError) as error:
                    raise _invalid(file, number, error) from error
                yield number, _record(value)


class _Scanner:
    """Parses a file's JSON values one by one, holding little more text than the longest of them."""

    def __init__(self, file: File, size: int) -> None:
        self.file, self.blocks = file, file.blocks(size)
        self.text, self.position, self.line = "", 0, 1

    def _more(self) -> bool:
        """Read more text, and return False if there is none.

        The unread text is doubled, so that a long value is not parsed again after every block.
        """
        pieces = [self.text[self.position :]]
        if len(pieces[0].encode()) > RECORD_BYTES:
            raise self.file.too_long(self.line, RECORD_BYTES)
        added = 0
        for block in self.blocks:
            pieces.append(block)
            if (added := added + len(block)) > min(len(pieces[0]), RECORD_BYTES // 8):
                break
        self.text, self.position = "".join(pieces), 0
        return added > 0

    def advance(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def peek(self) -> str:
        """Skip whitespace and return the next character, or an empty string at the end of the file."""
        while not (found := _NEXT.search(self.text, self.position)):
            self.advance(len(self.text))
            if not self._more():
                return ""
        self.advance(found.start())
        return found[0]

    def skip(self, character: str) -> bool:
        """Move past `character` if it comes next, and return whether it did."""
        if found := self.peek() == character:
            self.position += 1
        return found

    def value(self) -> tuple[int, Any]:
        """Parse the next value. Returns (line number, value)."""
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.position)
            except json.JSONDecodeError as error:
                line = self.line + self.text.count("\n", self.position, error.pos)
                cut_short = error.msg.startswith("Unterminated") or error.pos > len(self.text) - 16
                if not cut_short or not self._more():
                    raise _invalid(self.file, line, error) from error
            except (ValueError, RecursionError) as error:
                raise _invalid(self.file, self.line, error) from error
            else:
                # A number at the end of the text may continue in the next block.
                start = self.position
                if isinstance(value, int | float) and end > len(self.text) - 3:
                    if self._more():
                        continue
                    end -= start
                line = self.line
                self.advance(end)
                return line, value

    def items(self) -> Iterator[tuple[int, Any]]:
        """Yield (line number, item) for the array whose opening bracket was just skipped."""
        while not self.skip("]"):
            yield self.value()
            if not self.skip(",") and self.peek() != "]":
                raise _invalid(self.file, self.line, "expected a comma or a closing bracket")


def json_records(file: File, size: int) -> Iterator[tuple[int, Record]]:
    """Yield (line number, record) from an array, a sequence of values, or one object that wraps the records."""
    scanner = _Scanner(file, size)
    is_first = True
    while scanner.peek():
        if scanner.skip("["):
            yield from _array_records(scanner.items())
        elif is_first and scanner.peek() == "{":
            yield from _first_object(scanner)
        else:
            line, value = scanner.value()
            yield line, _record(value)
        is_first = False


def _is_turn(item: Any) -> bool:
    """Whether an item is a bare chat message. With an id or any other key, it is a row in a log of many chats."""
    return isinstance(item, dict) and item.keys() <= _TURN_KEYS and not item.keys().isdisjoint(ROLE_NAMES)


def _array_records(items: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Record]]:
    """Yield a record for each item, except that an array of chat turns is one record."""
    first = []
    for line, item in items:
        first.append((line, item))
        if not _is_turn(item) or len(first) > _MOST_TURNS:
            yield from ((line, _record(item)) for line, item in chain(first, items))
            return
    if first:
        yield first[0][0], {"messages": [item for _, item in first]}


def _first_object(scanner: _Scanner) -> Iterator[tuple[int, Record]]:
    """Yield the records of a file's first object. It is read key by key, so that `{"data": [...]}` is streamed."""
    line, wrapped, is_record = scanner.line, False, False
    keys: set[str] = set()
    fields: Record = {}
    scanner.skip("{")
    while not scanner.skip("}"):
        key = scanner.value()[1]
        if not isinstance(key, str) or not scanner.skip(":"):
            raise _invalid(scanner.file, scanner.line, "expected a name in quotes and a colon")
        is_record = is_record or plain_name(key) in (*TEXT_NAMES, *CHAT_NAMES, "instruction")
        if plain_name(key) in _WRAPPERS and not (wrapped or is_record) and scanner.skip("["):
            wrapped = True
            for number, item in scanner.items():
                keys = keys or set(_record(item))
                yield number, _record(item)
        else:
            fields[key] = scanner.value()[1]
        if not scanner.skip(",") and scanner.peek() != "}":
            raise _invalid(scanner.file, scanner.line, "expected a comma or a closing brace")
    if not wrapped:
        yield from ((line, record) for record in ([fields] if scanner.peek() else _unwrap(fields)))
    for value in fields.values():  # a second list of the same records, such as "test" beside "data"
        if isinstance(value, list) and value and isinstance(value[0], dict) and keys and keys <= value[0].keys():
            yield from ((line, _record(item)) for item in value)


def _unwrap(whole: Record) -> list[Record]:
    """Return the records in a lone object: a list under some key, a table by columns, or records keyed by id."""
    values = list(whole.values())
    if values and all(isinstance(value, dict) for value in values):
        if all(key.isdigit() for key in islice(chain(*values), 1000)):  # as pandas writes a table by default
            return [{name: column.get(row) for name, column in whole.items()} for row in values[0]]
        return values if len(values) > 1 and all(value.keys() & values[0].keys() for value in values) else [whole]
    lists = {name: value for name, value in whole.items() if isinstance(value, list) and value}
    names = set(map(plain_name, whole))
    if (
        not lists
        or names & {*CHAT_NAMES, "instruction", "question"}
        or any(plain_name(n) in TEXT_NAMES for n in whole.keys() - lists)
    ):
        return [whole]
    if len(lists) == 1 and isinstance((only := next(iter(lists.values())))[0], dict):
        return list(map(_record, only))
    rows = range(max(map(len, lists.values())))
    if all(len(column) == len(rows) for column in lists.values()):
        return [{name: column[row] for name, column in lists.items()} for row in rows]
    return [whole]
