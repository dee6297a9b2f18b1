"""Each algorithm's pipeline, and how the `tokenizers` trainers are made to fill it. No pipeline normalises."""

import json
import string
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Literal

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from tokstat.errors import TokstatError
from tokstat.train.special import Special

Algorithm = Literal["bpe", "unigram", "wordpiece"]
Texts = Sequence[Sequence[str]]
"""Segments, by language."""

# GPT-2's and cl100k's patterns cut at every combining mark, which is every Devanagari or Thai vowel. Here marks,
# joiners and inner apostrophes stay in the word. Runs are bounded, since the trainers are quadratic in a run's length.
_LETTER = r"[\p{L}\p{M}\x{200C}\x{200D}]"
_MARKS = r"\p{M}{0,8}"
SPLIT = "|".join(
    [
        rf" ?{_LETTER}(?:['’]?{_LETTER}){{0,99}}{_MARKS}",
        rf" ?\p{{N}}{{1,3}}{_MARKS}",
        rf" ?[^\s\p{{L}}\p{{N}}]{{1,32}}{_MARKS}",
        r"\s{0,32}[\r\n]",
        r"\s{1,32}(?!\S)",
        r"\s",
    ]
)
# WordPiece turns a whole word into UNK if it has over 100 characters, as Thai sentences do, or one unknown character,
# as is common in Han. So long runs are cut, and Han characters and symbols stand alone, as in BERT.
WORDPIECE_SPLIT = rf"[[\p{{L}}\p{{M}}\p{{N}}\x{{200C}}\x{{200D}}]&&\P{{Han}}]{{1,90}}{_MARKS}|\S{_MARKS}"
BYTE_PIECES = [f"<0x{byte:02X}>" for byte in range(256)]
MIN_COUNT = 2


def blank_tokenizer(algorithm: Algorithm) -> Tokenizer:
    tokenizer = Tokenizer({"bpe": models.BPE, "unigram": models.Unigram, "wordpiece": models.WordPiece}[algorithm]())
    split = pre_tokenizers.Split(Regex(WORDPIECE_SPLIT if algorithm == "wordpiece" else SPLIT), "isolated")
    if algorithm == "bpe":
        to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, to_bytes])
        tokenizer.decoder = decoders.ByteLevel()
    elif algorithm == "unigram":
        # A space is kept as a space: written as ▁, it could not be told from a ▁ in the text.
        tokenizer.pre_tokenizer = split
        tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), split])
        tokenizer.decoder = decoders.WordPiece(cleanup=False)
    return tokenizer


def check_size(size: int, needed: int, what: str) -> None:
    if size <= needed:
        raise TokstatError(f"--vocab-size {size:,} leaves nothing to learn: {what} take {needed:,}. Raise it.")


def _in_batches(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    return (texts[start : start + 256] for start in range(0, len(texts), 256))


def _all(texts: Texts) -> Iterator[Sequence[str]]:
    return chain.from_iterable(map(_in_batches, texts))


def _characters(texts: Texts) -> set[str]:
    return set(chain.from_iterable(set("".join(batch)) for batch in _all(texts)))


def train_bpe(texts: Texts, size: int, special: Special, steering: Texts | None = None) -> Tokenizer:
    """With `steering`, each merge is the best one of the language whose steering text is then the longest."""
    tokenizer = blank_tokenizer("bpe")
    settings = {
        "special_tokens": special.tokens,
        "initial_alphabet": pre_tokenizers.ByteLevel.alphabet(),
        "min_frequency": MIN_COUNT,
        "show_progress": False,  # it would print blank lines among the results
    }
    if steering is None:
        tokenizer.train_from_iterator(_all(texts), trainers.BpeTrainer(vocab_size=size, **settings))
        return tokenizer
    # Without the window, one language whose steering text is unlike its corpus takes nearly every merge.
    trainer = trainers.ParityBpeTrainer(num_merges=size, total_symbols=True, variant="window", **settings)
    trainer.train_from_iterator(tokenizer, [*map(_in_batches, texts)], [*map(_in_batches, steering)])
    return tokenizer


def train_unigram(texts: Texts, size: int, special: Special) -> Tokenizer:
    fixed = [*special.tokens, *BYTE_PIECES]
    check_size(size, len(fixed) + len(_characters(texts)), "the special tokens, 256 bytes and the corpus's characters")
    tokenizer, unk = blank_tokenizer("unigram"), special.roles["unk_token"]
    trainer = trainers.UnigramTrainer(
        vocab_size=size - len(fixed) + 1, special_tokens=[unk], unk_token=unk, show_progress=False
    )
    tokenizer.train_from_iterator(_all(texts), trainer)
    learned = _settle(json.loads(tokenizer.to_str())["model"]["vocab"][1:])
    tokenizer = blank_tokenizer("unigram")
    tokenizer.model = models.Unigram([(piece, 0.0) for piece in fixed] + learned, fixed.index(unk), byte_fallback=True)
    return tokenizer


def _settle(scored: list[tuple[str, float]]) -> list[tuple[str, float]]:
    """Take out what differs between runs: the scores' last digits, and the order of the characters that the trainer
    pruned and then put back, on steps of 0.0001 above its lowest score."""
    lowest = min(score for _, score in scored)
    heights = {round((score - lowest) * 1e4, 3) for _, score in scored}
    top = lowest + 1e-4 * next(step for step in count() if step not in heights)
    settled = [(piece, round(lowest if score < top else score, 4)) for piece, score in scored]
    return sorted(settled, key=lambda entry: (-entry[1], entry[0]))


def train_wordpiece(texts: Texts, size: int, special: Special) -> Tokenizer:
    tokenizer = blank_tokenizer("wordpiece")
    cut = tokenizer.pre_tokenizer.pre_tokenize_str
    seen = [character for character in sorted(_characters(texts) | set(string.printable)) if cut(character)]
    # Giving the trainer each character's forms as special tokens keeps a letter seen only at the start of words from
    # making an UNK elsewhere. It also fixes their ids, which break ties and would otherwise differ from run to run.
    fixed = [*special.tokens, *seen, *(f"##{character}" for character in seen if len(cut(f"a{character}")) == 1)]
    check_size(size, len(fixed), "the special tokens and the corpus's characters")
    trainer = trainers.WordPieceTrainer(
        vocab_size=size, special_tokens=fixed, min_frequency=MIN_COUNT, show_progress=False
    )
    tokenizer.train_from_iterator(_all(texts), trainer)
    vocabulary = tokenizer.get_vocab(with_added_tokens=False)
    tokenizer = blank_tokenizer("wordpiece")
    tokenizer.model = models.WordPiece(vocabulary, unk_token=special.roles["unk_token"])
    return tokenizer
