"""CoNLL-U treebanks: each sentence's text, and its words as the annotators segmented them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tokstat.corpus.batch import BATCH_BYTES
from tokstat.corpus.file import RECORD_BYTES, File
from tokstat.corpus.reader import FileReader, Rows, TextColumn, checked_size
from tokstat.errors import TokstatError

Span = tuple[int, int]


@dataclass(frozen=True)
class TreebankReader(FileReader):
    marks_documents: bool

    @property
    def has_documents(self) -> bool:
        return self.marks_documents

    def rows(self) -> Iterator[Rows]:
        waiting: list[tuple[str, int, int, list[Span]]] = []
        size = document = 0
        for first, lines in _sentences(self.file):
            document += any(line.startswith("# newdoc") for line in lines)
            text, words = _read_sentence(self.file, first, lines)
            if text:
                waiting.append((text, first, document, words))
                size += checked_size(text, self.file, first)
            if size >= BATCH_BYTES:
                yield self._rows(waiting)
                waiting, size = [], 0
        if waiting:
            yield self._rows(waiting)

    def _rows(self, sentences: list[tuple[str, int, int, list[Span]]]) -> Rows:
        texts, lines, documents, words = zip(*sentences, strict=True)
        return [TextColumn(self.languages[0], self.file, list(texts), lines, documents, words)]


def open_treebank(file: File, language: str) -> TreebankReader:
    """Return a treebank's reader. It has documents if its first block of text marks one."""
    return TreebankReader(file, (language,), "# newdoc" in next(file.blocks()))


def _sentences(file: File) -> Iterator[tuple[int, list[str]]]:
    """Yield (number of the first line, lines) for each sentence."""
    sentence: list[str] = []
    size = number = 0
    for first, lines in file.lines():
        for number, line in enumerate(map(str.rstrip, lines), first):
            if line:
                sentence.append(line)
                if (size := size + len(line)) > RECORD_BYTES:
                    raise file.too_long(number + 1 - len(sentence), RECORD_BYTES)
            elif sentence:
                yield number - len(sentence), sentence
                sentence, size = [], 0
    if sentence:
        yield number + 1 - len(sentence), sentence


def _read_sentence(file: File, first: int, lines: list[str]) -> tuple[str, list[Span]]:
    """Return a sentence's text and the spans of its words. Without `# text`, the text is rebuilt from the words."""
    text = rebuilt = ""
    tokens: list[tuple[int, str]] = []
    covered = words_seen = 0
    for number, line in enumerate(lines, first):
        if line.startswith("#"):
            text = given[1] if (given := re.match(r"#\s*text\s*=\s*(.*)", line)) else text
            continue
        fields = line.split("\t")
        if len(fields) != 10 or not (ids := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9})|(\.\d+))?", fields[0])):
            raise TokstatError(
                f"{file.place(number)}: not CoNLL-U, whose lines have an id and 9 more fields after tabs."
            )
        if ids[0].isdecimal() and (words_seen := words_seen + 1) > int(ids[0]):
            raise TokstatError(f"{file.place(number)}: a new sentence begins here. Put a blank line before it.")
        # The parts of a contraction (1 and 2 after 1-2) and empty nodes (8.1) do not appear in the text.
        if not ids[3] and int(ids[1]) > covered:
            covered = int(ids[2] or ids[1])
            tokens.append((number, fields[1]))
            rebuilt += fields[1] + ("" if "SpaceAfter=No" in fields[9] else " ")
    text = text or rebuilt.rstrip()
    words: list[Span] = []
    end = 0
    for number, form in tokens:
        start = text.find(form, end)
        if start < 0 or text[end:start].strip():
            raise TokstatError(
                f"{file.place(number)}: {form!r} does not come next in the sentence's text. Fix the word or the text."
            )
        words.append((start, end := start + len(form)))
    if text[end:].strip():
        raise TokstatError(f"{file.place(first)}: the sentence's words end before its text. Is the file cut off?")
    return text, words
