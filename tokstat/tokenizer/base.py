"""`Tokenizer`, the interface that each file format implements, and the types that it works with."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tokstat.errors import TokstatError
from tokstat.tokenizer.cuts import SIGNS, CutRule
from tokstat.tokenizer.patterns import NoCutsError
from tokstat.tokenizer.vocabulary import Ids, Vocabulary

Algorithm = Literal["bpe", "unigram", "wordpiece", "other"]
Span = tuple[int, int]
Document = dict[str, Any]
"""A parsed JSON object, usually a tokenizer.json or a part of one."""

MAX_IDS = 1 << 24
"""Vocabularies are held in arrays indexed by id, so a single huge id would exhaust the memory."""


@dataclass(frozen=True)
class Source:
    """Where a tokenizer came from."""

    name: str
    """As the user typed it."""
    sha256: str
    path: Path | None = None
    """The file that was loaded; None for an object that the caller loaded."""
    repository: str | None = None
    """The Hub id or folder that holds the model's other files, such as `tokenizer_config.json`."""
    revision: str | None = None
    next_id: int | None = None
    """The first free id, if the catalog knows that the model has special ids past the end of the file."""
    special_tokens: Mapping[str, int] = field(default_factory=dict)
    """The model's special tokens that the file does not hold."""
    config: Mapping[str, Any] = field(default_factory=dict)
    """For a transformers object: its roles, padding and chat templates, as tokenizer_config.json holds them."""


def check_ids(source: Source, ids: Collection[int]) -> None:
    """Refuse ids that are negative or too large to index an array by."""
    for id_ in (min(ids, default=0), max(ids, default=0)):
        if not 0 <= id_ < MAX_IDS:
            raise TokstatError(
                f"{source.name} has the token id {id_:,}, and tokstat takes ids from 0 to {MAX_IDS - 1:,}. "
                "Correct the id, or get the file again."
            )


class Located(NamedTuple):
    """The tokens of several segments, and where they are in characters."""

    ids: Ids
    spans: list[list[Span]]
    """For each segment, a span for each token."""
    dropped: Mapping[int, list[Span]] = {}
    """By segment, the spans that a model without an UNK token cannot encode and so drops."""


def reason(error: BaseException) -> str:
    """Shorten a library's error about a file to a phrase that fits in a sentence."""
    if isinstance(error, KeyError):
        return f"{error} is missing"
    if isinstance(error, RecursionError):
        return "its JSON is nested too deeply"
    return str(error).strip().partition("\n")[0][:200].rstrip(".: ")


@dataclass(frozen=True, slots=True)
class NewToken:
    """A token that `extend` learned."""

    id: int
    piece: bytes
    """The text that it stands for, with a space as a space. A WordPiece continuation keeps its `##`."""
    pieces: tuple[int, ...]
    """The base's ids that spell it. Its embedding is made from theirs."""
    count: int
    """How often it occurs in the counted text once the whole plan is applied."""
    parents: tuple[int, int] | None = None
    """BPE: the two ids that it merges. None for a character that the base spells in fallback bytes."""
    score: float | None = None
    """Unigram: its log probability. A BPE token's priority is its place in the plan."""
    replaces: bytes | None = None
    """The base's token that had this id."""
    documents: int | None = None
    """How many of the counted documents hold it, alone or inside a longer new token. A version 1 plan does not say."""
    language: str | None = None
    """The language that uses it most, if the corpus has several."""
    required: bool = False
    """Whether it is a word of `--require`."""

    @property
    def text(self) -> str:
        return self.piece.decode(errors="backslashreplace")

    @property
    def partial(self) -> bool:
        """Whether it ends inside a character. Such a token is only a step toward one that completes the character."""
        return len(self.piece.decode(errors="ignore").encode()) < len(self.piece)

    def recounted(self, count: int) -> "NewToken":
        return self if count == self.count else self.changed(self.id, count, self.parents)

    def changed(self, id: int, count: int, parents: tuple[int, int] | None) -> "NewToken":
        """Like `dataclasses.replace`, which is too slow for a whole plan."""
        rest = (self.score, self.replaces, self.documents, self.language, self.required)
        return NewToken(id, self.piece, self.pieces, count, parents, *rest)


class Tokenizer(ABC):
    """A tokenizer's own library, set up to treat all input as ordinary text: no BOS, EOS, padding or dropout.

    A format needs only `_read_vocabulary` and `ids` to be measured. To be extended, it also implements the methods
    that raise NotImplementedError here.
    """

    format: str
    """The format's name, such as `sentencepiece` or `tokenizer.json`."""
    algorithm: Algorithm
    filename: str
    """The name under which `extend` saves this format."""
    verbatim: bool = False
    """True if equal total length proves that the tokens equal the text. Otherwise their bytes are compared."""
    adds_space: bool = False
    """Whether a space is put before every segment."""
    keeps_spaces: bool = True
    """Whether joining the tokens can give back the text. WordPiece drops the spaces, so there it cannot."""
    byte_level: bool = False
    """Whether merges can join the bytes of a character. SentencePiece's fallback bytes never merge."""
    looks_up_words: bool = False
    """Whether a pre-token that is in the vocabulary becomes that token without any merge."""
    merges_any_parts: bool = False
    """Whether BPE joins any two tokens that spell a third. A tokenizer.json joins only the pairs that it lists."""
    marks_word_edges: bool = False
    """Whether BPE tokens carry an end-of-word or continuation marker, or spaces follow words. `extend` refuses both."""
    can_reuse_ids: bool = True
    """Whether a new token can take the id of an old one."""
    can_skip_ids: bool = True
    """Whether the file can leave ids unused before the new tokens."""
    pattern: str | None = None
    """The regular expression that splits text, for formats that hold only merge ranks."""
    special_tokens: Mapping[str, int] = MappingProxyType({})
    """The special ids by name, for the same formats."""
    applies_nfc: bool = False
    """Whether text is normalised to NFC before the library gets it, for the same formats."""
    given_pattern: str | None = None
    """`pattern`, if the user gave it because neither the file nor the catalog states it."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def __repr__(self) -> str:
        return f"<tokstat tokenizer {self.name!r}: {self.format}, {self.algorithm}>"

    @property
    def name(self) -> str:
        return self.source.name

    def renamed(self, name: str) -> Self:
        copy = object.__new__(type(self))
        copy.__dict__ = self.__dict__ | {"source": replace(self.source, name=name)}
        return copy

    # Measuring

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return self._read_vocabulary()

    @abstractmethod
    def _read_vocabulary(self) -> Vocabulary: ...

    @abstractmethod
    def ids(self, texts: Sequence[str]) -> Ids:
        """Encode the texts with the tokenizer's own library."""

    def locate(self, texts: Sequence[str]) -> Located:
        """Encode the texts, with each token's span. Only needed where the tokens do not spell the text."""
        raise ValueError("its tokens do not spell the text, and it gives no offsets")

    @cached_property
    def cut_rule(self) -> CutRule | None:
        """Where its text may be cut before a space without changing a token; None if that cannot be proved."""
        with suppress(NoCutsError):
            return self._prove_cuts(CutRule(), " ")
        return None

    @cached_property
    def sign_rule(self) -> CutRule | None:
        """The same for a cut before a comma or full stop that a space follows."""
        if self.cut_rule and all(map(self.cut_rule.ends_solid, SIGNS)):
            with suppress(NoCutsError):
                rules = (self._prove_cuts(CutRule(letters_only=True), sign) for sign in SIGNS)
                return reduce(CutRule.with_those_of, [*rules, self.cut_rule])
        return None

    def _prove_cuts(self, rule: CutRule, edge: str) -> CutRule:
        """Add to the rule what a cut before the character `edge` needs, or raise NoCutsError."""
        raise NoCutsError("its steps are not known")

    def _with_merges(self, rule: CutRule, edge: str) -> CutRule:
        """Complete the rule of a tokenizer whose model sees the text on both sides of a cut."""
        vocabulary = self.vocabulary
        is_single = (vocabulary.lengths == 1) & ~vocabulary.special
        # Unigram's scores add up along the text, so rounding can settle a tie in a word by what comes before it. But a
        # sign has no tie to settle: it ends its pre-token, or else there would be no `cut_rule`.
        if self.algorithm == "unigram" and edge in SIGNS:
            is_single &= ~self.byte_tokens()  # Unigram falls back to bytes only after it has joined the UNK tokens
        elif self.algorithm != "bpe" or self.looks_up_words or self.marks_word_edges:
            raise NoCutsError("only plain BPE encodes each side of a cut by itself")
        if edge.encode() not in vocabulary.spell(np.flatnonzero(is_single)):
            raise NoCutsError("the edge could become part of an UNK token")
        return rule.with_merges(vocabulary.data, vocabulary.bounds, edge)

    def byte_tokens(self) -> NDArray[np.bool_]:
        """For each id, whether it is a single byte of a byte-level vocabulary, or a fallback byte such as `<0x41>`."""
        return np.asarray((self.vocabulary.lengths == 1) & self.byte_level)

    def continues_word(self, id: int) -> bool:
        """Whether it is a WordPiece token that cannot start a word, such as `##ing`."""
        return False

    # The stages, one at a time

    def normalize(self, text: str) -> str:
        """Run the normalizer alone."""
        return text

    def word_ids(self, words: Sequence[str]) -> Ids:
        """The same as `ids`, by whichever call of the library is fastest on many short texts."""
        return self.ids(words)

    def pretokenize(self, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
        """Return the ids, and for each whether it starts a pre-token. No token can span two pre-tokens."""
        ids, starts = self._pretokenize(texts)
        starts[ids.bounds[:-1][ids.counts > 0]] = True
        return ids, starts

    def _pretokenize(self, texts: Sequence[str]) -> tuple[Ids, NDArray[np.bool_]]:
        """A format with a pre-tokenizer overrides this. It need not mark the first token of each text."""
        ids = self.word_ids(texts)
        return ids, np.zeros(len(ids.flat), np.bool_)

    def count_pretokens(self, texts: Sequence[str]) -> list[int]:
        """Count each text's pre-tokens. A format with a pre-tokenizer overrides this."""
        return [1] * len(texts)

    @property
    def splits_at_spaces(self) -> bool:
        return self.count_pretokens(["two words"])[0] > 1

    def encode_pieces(self, pieces: Sequence[bytes]) -> list[list[int]]:
        """Encode each piece with the model alone: no normalizer, no pre-tokenizer and no lookup of whole words."""
        raise NotImplementedError

    def last_merges(self, pieces: Sequence[bytes]) -> list[list[bytes] | None]:
        """Return the two parts that BPE joins last to build each piece. For formats with `merges_any_parts`."""
        raise NotImplementedError

    def decode(self, rows: list[list[int]]) -> list[str]:
        """Decode each row of ids with the tokenizer's own library."""
        raise NotImplementedError

    # What the file states

    def token_id(self, name: str) -> int | None:
        """Look up a token by its spelling in a config."""
        raise NotImplementedError

    def roles(self) -> dict[str, str]:
        """The special tokens' roles that the file itself states, as in `{"bos_token": "<s>"}`."""
        return {}

    def added_ids(self) -> Collection[int]:
        """The ids of a tokenizer.json's added tokens, which are matched before the model runs."""
        return ()

    def scores(self) -> list[float]:
        """A Unigram model's log probabilities, by id."""
        raise NotImplementedError

    def pipeline(self) -> object:
        """Everything but the vocabulary, as a value to compare: normalizer, pre-tokenizer, decoder and settings."""
        raise NotImplementedError

    # Extending and saving

    def check_extendable(self) -> None:
        """Refuse a tokenizer that cannot take new tokens."""
        if self.algorithm == "other":
            raise TokstatError(f"{self.name} is not a BPE, Unigram or WordPiece tokenizer, so it cannot be extended.")
        if self.marks_word_edges:
            raise TokstatError(f"{self.name} marks where words end or continue, a layout that tokstat cannot extend.")

    def plain_pieces(self) -> dict[int, bytes]:
        """The tokens that can merge, by id, spelled as in a plan. Special tokens and fallback bytes cannot."""
        pieces, ids = self.vocabulary.pieces, np.flatnonzero(self._can_merge()).tolist()
        if self.algorithm == "wordpiece":
            return {id: b"##" + pieces[id] if self.continues_word(id) else pieces[id] for id in ids}
        return {id: pieces[id] for id in ids}

    def _can_merge(self) -> NDArray[np.bool_]:
        return ~self.vocabulary.special

    def with_tokens(self, tokens: Sequence[NewToken], size: int, names: Mapping[int, str]) -> Self:
        """Return a copy with the new tokens and `size` ids. `names` names the ids that lie before the new ones."""
        raise NotImplementedError

    def with_pattern(self, pattern: str, example: str) -> Self | None:
        """Return a copy whose pre-tokenizer tries `pattern` before its own, or None if it has no pattern to change.

        `example` is one match of `pattern`. A step of the pre-tokenizer that leaves it whole need not change.
        """
        return None

    def _fillers(self, tokens: Iterable[NewToken], size: int, names: Mapping[int, str]) -> dict[int, str]:
        """Name every id below `size` that has no token, so that the vocabulary has one token per embedding row."""
        pieces, new = self.vocabulary.pieces, {token.id for token in tokens}
        known = {id: name for name, id in self.source.special_tokens.items()} | dict(names)
        unused = (id for id in range(size) if (id >= len(pieces) or not pieces[id]) and id not in new)
        return {id: known.get(id, f"<|unused_{id}|>") for id in unused}

    def with_special_names(self, names: Mapping[int, str]) -> Self:
        """Return it with a model's names for the special ids, if the file does not name them itself."""
        return self

    def save(self, path: Path) -> None:
        """Write the tokenizer in its own format."""
        raise NotImplementedError

    def to_json(self, added: Mapping[int, Document] | None = None) -> Document:
        """Convert it to a tokenizer.json that gives the same ids. `added` has the model's added tokens, by id."""
        raise NotImplementedError
