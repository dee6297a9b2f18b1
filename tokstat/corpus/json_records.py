"""JSON and JSONL, a record at a time."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from tokstat.corpus.file import RECORD_BYTES, File
from tokstat.corpus.names import CHAT_NAMES, ROLE_NAMES, TEXT_NAMES, plain_name
from tokstat.errors import TokstatError

Record = dict[str, Any]
# A raw tab inside a string is against the standard, but has only one meaning.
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
    for first, lines in file.lines(RECORD_BYTES, size):
        for number, line in enumerate(lines, first):
            if line and not line.isspace():
                try:
                    value = _DECODER.decode(line.removeprefix("\ufeff"))  # files joined by cat keep their BOMs
                except (ValueError, RecursionError) as error:
                    raise _invalid(file, number, error) from error
                yield number, _record(value)


class _Scanner:
    """Reads one value after another, and holds little more text than the longest of them."""

    def __init__(self, file: File, size: int) -> None:
        self.file, self.blocks = file, file.blocks(size)
        self.text, self.position, self.line = "", 0, 1

    def _more(self) -> bool:
        """Double the unread text, so that a long value is not parsed again after every block."""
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
        """The next character that is not a space; empty at the end."""
        while not (found := _NEXT.search(self.text, self.position)):
            self.advance(len(self.text))
            if not self._more():
                return ""
        self.advance(found.start())
        return found[0]

    def skip(self, character: str) -> bool:
        if found := self.peek() == character:
            self.position += 1
        return found

    def value(self) -> tuple[int, Any]:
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
                # A number at the end of the text may go on in the next block.
                start = self.position
                if isinstance(value, int | float) and end > len(self.text) - 3:
                    if self._more():
                        continue
                    end -= start
                line = self.line
                self.advance(end)
                return line, value

    def items(self) -> Iterator[tuple[int, Any]]:
        """The items of the array whose bracket was just skipped."""
        while not self.skip("]"):
            yield self.value()
            if not self.skip(",") and self.peek() != "]":
                raise _invalid(self.file, self.line, "expected a comma or a closing bracket")


def json_records(file: File, size: int) -> Iterator[tuple[int, Record]]:
    """The items of an array, values one after another, or the records that a single object wraps."""
    scanner = _Scanner(file, size)
    alone = True
    while scanner.peek():
        if scanner.skip("["):
            yield from _array_records(scanner.items())
        elif alone and scanner.peek() == "{":
            yield from _first_object(scanner)
        else:
            line, value = scanner.value()
            yield line, _record(value)
        alone = False


def _is_turn(item: Any) -> bool:
    """A message as chat APIs take it. With an id or any other key, it is a row of a log of many conversations."""
    return isinstance(item, dict) and item.keys() <= _TURN_KEYS and not item.keys().isdisjoint(ROLE_NAMES)


def _array_records(items: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Record]]:
    """An array of turns is one conversation. Any other array holds a record in each item."""
    first = []
    for line, item in items:
        first.append((line, item))
        if not _is_turn(item) or len(first) > _MOST_TURNS:
            yield from ((line, _record(item)) for line, item in chain(first, items))
            return
    if first:
        yield first[0][0], {"messages": [item for _, item in first]}


def _first_object(scanner: _Scanner) -> Iterator[tuple[int, Record]]:
    """Read key by key, so that the array in `{"data": [...]}` is streamed like any other."""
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
    """The records in a file that is one object: a list of them under some name, columns, or records by their ids."""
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
