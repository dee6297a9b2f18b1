"""Fixtures that hold the cache of chunks against whole segments."""

import random
from functools import partial

import pytest

from tokstat.corpus import Batch
from tokstat.measure import chunk_cache
from tokstat.measure.chunk_cache import ChunkCache
from tokstat.measure.chunk_encoder import ChunkEncoder
from tokstat.measure.chunk_stores import CountStore, TokenStore
from tokstat.measure.counting import count_by_script, splits_grapheme, text_by_segment, tokens_by_segment
from tokstat.measure.encoding import encode
from tokstat.measure.word_counts import count_words, cut_table
from tokstat.measure.words import find_words

FRAGMENTS = [
    *"a A the The cat 's 'LL 1234 7 ж Привіт й и\u0306 語 語言 ไทย ไม่ 😀 e\u0301 \u0301 ſ . , ! / < > </ ▁ ▁▁".split(),  # noqa: SIM905
    *"\u0c5c \ua7ce \U000323b0 \U0010ffff … — ’ “ ¨ ﬁ ½ ㈱ İ Σ ß हिन्दी \u0958 한국어 \u1112\u1161\u11ab".split(),  # noqa: SIM905
    *["\u0600", "\u0338", "##", "$", "(", "𓀀", "\ufffd", "\U0010fffe", "ﷺ", "x" * 31, "ж" * 60],
    *["<s>", "<bos>", "<table>", "[INST]", "<start_of_turn>", "<|endoftext|>", "<unk>", "[UNK]", "<0x41>", "<mask>"],
    *[" "] * 40,
    *[", ", ". "] * 6,
    *["  ", " " * 17, "\n", "\n\n", "\r\n", "\r", "\t", "\u00a0", "\u3000", "\u2028", "\x85", "\x1c"],
    *["\x00", "\x01", "\u200b", "\u200d", "\ufeff", "\u00ad"],
]


@pytest.fixture(scope="session")
def awkward():
    """awkward(100, seed) is that many texts of odd spaces, marks, special tokens and characters that are rewritten."""

    def make(count, seed=0):
        draw = random.Random(seed)
        texts = ("".join(draw.choices(FRAGMENTS, k=draw.randint(1, 14))) for _ in range(2 * count))
        return [text for text in texts if text.strip()][:count]

    return make


def numbers(words, encoding):
    """All that the commands count."""
    cuts = cut_table(count_words(words, encoding).cuts).drop("cut", "script").group_by("word").sum()
    return {
        "ids": encoding.ids.tolist(),
        "lost": encoding.lost.tolist(),
        "counts": tokens_by_segment(words, encoding).tolist(),
        "scripts": count_by_script(words, encoding).tolist(),
        "words": sorted(cuts.select("word", "count", "tokens", "extra_tokens").rows()),
        "split graphemes": splits_grapheme(words, encoding).tolist(),
    }


@pytest.fixture
def assert_same_in_chunks(monkeypatch):
    """Encode each list of texts in chunks and whole. Returns how many of the lists the cache took."""

    monkeypatch.setattr(chunk_cache, "MAX_NEW_SHARE", 1)

    def check(tokenizer, lists):
        encoders, taken = [ChunkEncoder.of(tokenizer)], 0
        tokens, counts = ChunkCache(encoders, TokenStore), ChunkCache(encoders, partial(CountStore, "unicode"))
        for texts in lists:
            words = find_words(batch := Batch("und", texts))
            if found := tokens.get(batch):
                whole = numbers(words, encode(tokenizer, batch))
                assert whole["ids"] == tokenizer.ids(texts).tolist()
                assert numbers(words, found[0]()) == whole
                text, own = counts.get(batch)
                assert [text.tolist(), own.tolist()] == [
                    text_by_segment(words).tolist(),
                    whole["counts"],
                ]
                taken += 1
        return taken

    return check
