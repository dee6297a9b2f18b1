"""TMX translation memories. Each translation unit is a record with a field for each language tag."""

from collections.abc import Iterator
from xml.parsers import expat

from tokstat.corpus.file import RECORD_BYTES, File
from tokstat.errors import TokstatError

# These elements hold the formatting codes of the translated document, not its text.
_CODES = frozenset({"bpt", "ept", "it", "ph", "ut"})


class _Units:
    """An XML parser that collects translation units in `finished` as text is fed to it."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.finished: list[tuple[int, dict[str, str]]] = []
        self.unit: dict[str, str] = {}
        self.line = 1
        self.tag = ""
        self.pieces: list[str] | None = None
        self.open_codes = 0
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self.start
        self.parser.EndElementHandler = self.end
        self.parser.CharacterDataHandler = self.text
        self.parser.EntityDeclHandler = self.parser.SkippedEntityHandler = self.refuse_entity

    def start(self, name: str, attributes: dict[str, str]) -> None:
        if name == "tu":
            self.unit, self.line = {}, self.parser.CurrentLineNumber
        elif name == "tuv":
            self.tag = (attributes.get("xml:lang") or attributes.get("lang", "")).lower()
        elif name == "seg":
            self.pieces = []
        self.open_codes += name in _CODES

    def end(self, name: str) -> None:
        if name == "tu":
            self.finished.append((self.line, self.unit))
        elif name == "seg":
            self.unit.setdefault(self.tag, "".join(self.pieces or ()).rstrip())
            self.pieces = None
        self.open_codes -= name in _CODES

    def text(self, text: str) -> None:
        if self.pieces is not None and not self.open_codes:
            self.pieces.append(text)

    def refuse_entity(self, name: str, *_: object) -> None:
        """Raise, since an entity can expand without limit or load another file. TMX allows only XML's five."""
        place = self.file.place(self.parser.CurrentLineNumber)
        raise TokstatError(f"{place}: TMX allows no entity {name!r}. Write its text in its place.")


def tmx_records(file: File, size: int) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield (line number, {language tag: text}) for each unit, reading `size` bytes at a time."""
    units, unfinished_bytes = _Units(file), 0
    try:
        for block in file.blocks(size):
            units.parser.Parse(block)
            unfinished_bytes = 0 if units.finished else unfinished_bytes + len(block.encode())
            if unfinished_bytes > RECORD_BYTES:
                raise file.too_long(units.line, RECORD_BYTES)
            yield from units.finished
            units.finished = []
        units.parser.Parse("", True)
        yield from units.finished
    except expat.ExpatError as error:
        reason = expat.ErrorString(error.code)
        raise TokstatError(f"{file.place(error.lineno)}: not valid XML ({reason}). Export the file again.") from error
