"""The library gets a tokenizer.json with its vocabulary sorted. Every id must still be the file's own."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import tokstat
from tokstat.tokenizer.base import Source
from tokstat.tokenizer.tokenizer_json import JsonTokenizer

# Some share their first eight bytes, by which they are sorted, and few scores make for many ties.
NAMES = st.lists(st.sampled_from(["a", "b", "ж", '"', "▁", "aaaaaaaa"]), min_size=1, max_size=3).map("".join)
PIECES = st.lists(st.tuples(NAMES, st.sampled_from([-1.0, -2.0, -3.0])), max_size=25)
TEXTS = st.lists(st.lists(NAMES | st.sampled_from([" ", "?", "new"]), max_size=6).map("".join), max_size=8)


def assert_same(tokenizer, library, texts):
    found = library.encode_batch(texts, add_special_tokens=False)
    rows = [segment.ids for segment in found]
    located = tokenizer.locate(texts)
    assert tokenizer.ids(texts).tolist() == located.ids.tolist() == tokenizer.pretokenize(texts)[0].tolist() == rows
    assert located.spans == [segment.offsets for segment in found]
    assert tokenizer.added_ids() == set(library.get_added_tokens_decoder())
    known = [[id for id in row if id != tokenizer.vocabulary.unk_id] for row in rows]
    assert tokenizer.decode(known) == library.decode_batch(known)


@given(PIECES, st.integers(0, 25), st.lists(NAMES | st.just("new"), max_size=2), TEXTS, st.sampled_from([None, 2]))
def test_unigram_with_repeated_pieces_added_tokens_and_unk_anywhere(pieces, unk_id, added, texts, indent):
    pieces.insert(unk_id := min(unk_id, len(pieces)), ("<unk>", 0.0))
    library = Tokenizer(models.Unigram(pieces, unk_id))
    library.pre_tokenizer, library.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    library.add_special_tokens(["<unk>"])
    library.add_tokens(added)
    content = json.dumps(json.loads(library.to_str()), indent=indent)
    tokenizer, library = JsonTokenizer.from_content(Source("own", ""), content.encode()), Tokenizer.from_str(content)
    assert tokenizer.vocabulary.unk_id == unk_id
    assert_same(tokenizer, library, texts)
    names = [name for name, _ in pieces if name != "<unk>"]
    assert list(map(tokenizer.library.token_id, names + added)) == list(map(library.token_to_id, names + added))
    assert list(map(tokenizer.library.model_ids, names)) == [
        [token.id for token in library.model.tokenize(name)] for name in names
    ]


@pytest.mark.parametrize("name", ["t5", "xlm-r"])
def test_a_published_unigram_tokenizer(name, load, sample):
    path = load(name).source.path
    tokenizer, library = tokstat.load_tokenizer(path), Tokenizer.from_file(str(path))
    assert tokenizer.library.backend.token_to_id("▁the") != library.token_to_id("▁the") == tokenizer.token_id("▁the")
    assert tokenizer.vocabulary.unk_id == library.token_to_id("<unk>")
    assert_same(tokenizer, library, [*sample("eng_Latn"), *sample("ukr_Cyrl"), *sample("tha_Thai")])
