"""Vocabularies are read from a file's bytes all at once. Each token must be what its own library says it is."""

import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import tokstat
from tokstat.tokenizer.base import Source
from tokstat.tokenizer.joined import Joined
from tokstat.tokenizer.sentencepiece import SentencePieceTokenizer, model_proto
from tokstat.tokenizer.tokenizer_json import JsonTokenizer
from tokstat.tokenizer.vocabulary import Vocabulary

SOURCE = Source("own", "")
AWKWARD = ['"', "\\", "{", "}", "[", "]", ":", ",", "0", "\n", "\0", " ", "▁", "##", "ж", "😀", "vocab", "model", "u00"]
NAMES = st.lists(st.lists(st.sampled_from(AWKWARD), min_size=1, max_size=4).map("".join), unique=True, max_size=30)
STRINGS = st.lists(st.binary(max_size=4) | st.sampled_from([b" ", b"\t\n", b"\x1c", b" a", "ж😀".encode()]))
LAYOUTS = st.fixed_dictionaries({"indent": st.sampled_from([None, 2]), "ensure_ascii": st.booleans()})


def library_tokenizer(algorithm, names):
    """Its ids 0 and 1 are the control tokens `<unk>` and `<s>`, which no pre-tokenizer keeps from the model."""
    names = ["<unk>", "<s>", "a", "<", "s", ">", *names]
    vocab = {name: id for id, name in enumerate(names)}
    model = {
        "bpe": lambda: models.BPE(vocab, [], unk_token="<unk>", ignore_merges=True),
        "unigram": lambda: models.Unigram([(name, -1.5) for name in names], 0),
        "wordpiece": lambda: models.WordPiece(vocab, unk_token="<unk>"),
    }[algorithm]()
    tokenizer = Tokenizer(model)
    tokenizer.add_special_tokens(["<unk>", "<s>"])
    return tokenizer, names


@pytest.mark.parametrize("algorithm", ["bpe", "unigram", "wordpiece"])
@given(NAMES, LAYOUTS, st.booleans(), st.booleans())
def test_awkward_tokens_are_read_in_any_layout_without_parsing_the_file(algorithm, names, layout, typed, reverse):
    library, names = library_tokenizer(algorithm, names)
    document = json.loads(library.to_str())
    if not typed:
        del document["model"]["type"]
    if reverse:
        document = dict(reversed((document | {"model": dict(reversed(document["model"].items()))}).items()))
    tokenizer = JsonTokenizer.from_content(SOURCE, json.dumps(document, **layout).encode())
    bare = [name.removeprefix("##") or name for name in names] if algorithm == "wordpiece" else names
    assert tokenizer.algorithm == algorithm
    assert tokenizer.vocabulary.pieces == [name.encode() for name in bare]
    assert tokenizer.vocabulary.special.nonzero()[0].tolist() == [0, 1]
    assert tokenizer.ids(names[2:]).tolist() == [library.encode(name).ids for name in names[2:]]
    assert 1 not in tokenizer.ids(["<s>"]).flat
    assert "document" not in vars(tokenizer)
    assert pickle.loads(pickle.dumps(tokenizer)).document == document


@pytest.mark.parametrize("name", ["smollm2", "mbert", "t5"])
def test_a_published_tokenizer_json_has_its_librarys_tokens(name, load):
    path = load(name).source.path
    tokenizer, library = tokstat.load_tokenizer(path), Tokenizer.from_file(str(path))
    names = [library.id_to_token(id) for id in range(library.get_vocab_size())]
    texts = {
        "smollm2": lambda name: decoders.ByteLevel().decode([name]),
        "mbert": lambda name: name.removeprefix("##"),
        "t5": lambda name: name.replace("▁", " "),
    }
    assert [piece.decode(errors="replace") for piece in tokenizer.vocabulary.pieces] == list(map(texts[name], names))
    tokstat.compare("ukr", [tokenizer], "sample")
    tokenizer.locate(["a\x04b"])  # SmolLM2 has no token for this byte
    assert "document" not in vars(tokenizer)


@pytest.mark.parametrize(
    ("vocab", "pieces"),
    [
        ('{"b": 1, "a": 0}', [b"a", b"b"]),
        ('{"a": 0, "b": 2}', [b"a", b"", b"b"]),
        ('{"a": 0, "b": 1, "b": 2}', [b"a", b"", b"b"]),
        ('{"b": 0}, "vocab": {"a": 0}', [b"a"]),
    ],
    ids=["out of order", "gap", "repeated token", "repeated key"],
)
def test_an_irregular_vocabulary_is_read_as_the_library_reads_it(vocab, pieces, tmp_path):
    content = Tokenizer(models.BPE({"a": 0}, [])).to_str().replace('{"a":0}', vocab)
    (path := tmp_path / "tokenizer.json").write_text(content)
    library = Tokenizer.from_file(str(path))
    assert [(library.id_to_token(id) or "").encode() for id in range(len(pieces))] == pieces
    assert tokstat.load_tokenizer(path).vocabulary.pieces == pieces


def test_no_merge_makes_a_control_token(tmp_path):
    library = Tokenizer(models.BPE({"<": 0, "s": 1, ">": 2, "<s": 3, "<s>": 4}, [("<", "s"), ("<s", ">")]))
    library.add_special_tokens(["<s>"])
    library.save(str(tmp_path / "tokenizer.json"))
    assert tokstat.load_tokenizer(tmp_path).ids(["<s>"]).tolist() == [[3, 2]]


def test_a_special_unigram_piece_without_brackets_is_a_control_token_only_if_its_score_is_zero(tmp_path):
    library = Tokenizer(models.Unigram([("<unk>", 0), ("a", -1), ("b", -1), ("ab", 0), ("ba", -1)], 0))
    library.add_special_tokens(["ab", "ba"])
    library.save(str(tmp_path / "tokenizer.json"))
    assert tokstat.load_tokenizer(tmp_path).ids(["ab", "ba"]).tolist() == [[1, 2], [4]]


def test_names_outside_the_byte_level_alphabet_and_word_endings_are_read(tmp_path):
    names = ["a", "a</w>", "Ġ</w>", "ж b", "</w>"]
    library = Tokenizer(models.BPE({name: id for id, name in enumerate(names)}, [], end_of_word_suffix="</w>"))
    library.pre_tokenizer = pre_tokenizers.ByteLevel()
    library.save(str(tmp_path / "tokenizer.json"))
    assert tokstat.load_tokenizer(tmp_path).vocabulary.pieces == [b"a", b"a", b" ", "ж b".encode(), b"</w>"]


@given(st.data())
def test_a_tokenizer_json_with_any_byte_missing_loads_only_if_the_library_loads_it(tmp_path_factory, data):
    library = Tokenizer(models.BPE({"a": 0, '"': 1, 'a"': 2}, [("a", '"')]))
    content = library.to_str()
    at = data.draw(st.integers(content.index('"vocab"'), len(content) - 1))
    (path := tmp_path_factory.mktemp("damaged") / "tokenizer.json").write_text(content[:at] + content[at + 1 :])
    try:
        Tokenizer.from_file(str(path))
    except Exception:  # noqa: BLE001 (tokenizers raises plain Exception)
        with pytest.raises(tokstat.TokstatError, match="damaged"):
            tokstat.load_tokenizer(path)
    else:
        assert tokstat.load_tokenizer(path).algorithm == "bpe"


def assert_has_sentencepieces_tokens(tokenizer):
    library = SentencePieceProcessor(model_proto=tokenizer.content)
    names = library.id_to_piece(ids := list(range(len(library))))
    pairs = zip(names, library.is_byte(ids), strict=True)
    expected = [bytes([int(name[1:-1], 16)]) if byte else name.replace("▁", " ").encode() for name, byte in pairs]
    assert tokenizer.vocabulary.pieces == expected
    assert tokenizer.piece_types.tolist() == [piece.type for piece in tokenizer.proto.pieces]


@pytest.mark.parametrize("name", ["mistral-v3", "gemma4"])
def test_a_published_sentencepiece_model_has_its_librarys_tokens(name, load):
    assert_has_sentencepieces_tokens(load(name))


# The fourth looks like a whole piece, and the last needs a size of two bytes.
@given(
    st.lists(st.sampled_from(["\n", "\n\n\n", "▁ж", "\n\x08\n\x01a\x15aaaa", "\x15\x18", "a" * 130]), unique=True),
    st.booleans(),
)
def test_awkward_sentencepiece_pieces_are_read(names, scored):
    proto = model_proto()()
    proto.pieces.add(piece="<unk>", score=0, type=proto.SentencePiece.UNKNOWN)
    for name in ["b", *names]:
        proto.pieces.add(piece=name, score=-1 if scored else None)
    assert_has_sentencepieces_tokens(SentencePieceTokenizer(SOURCE, proto.SerializeToString()))


def test_a_sentencepiece_piece_that_is_not_utf8_is_damage(load, tmp_path):
    (path := tmp_path / "model").write_bytes(load("mistral").content.replace("▁the".encode(), b"\xff\xff\xffthe", 1))
    with pytest.raises(tokstat.TokstatError, match="damaged"):
        tokstat.load_tokenizer(path)


@given(STRINGS, st.dictionaries(st.integers(0, 12), st.binary(max_size=3)))
def test_joined_strings_are_replaced_and_found_as_in_a_list(strings, new):
    expected = [new.get(at, (strings[at:] or [b""])[0]) for at in range(max([len(strings), *(at + 1 for at in new)]))]
    joined, wanted = Joined.of(strings).replaced(new), {*new.values(), b" "}
    assert joined.tolist() == expected
    assert joined.find(wanted) == [at for at, string in enumerate(expected) if string in wanted]


@given(STRINGS)
def test_a_vocabulary_is_the_same_from_a_list_and_from_one_buffer(pieces):
    for vocabulary in (Vocabulary(pieces, None), Vocabulary(Joined.of(pieces), None)):
        assert (vocabulary.pieces, vocabulary.data) == (pieces, b"".join(pieces))
        assert vocabulary.lengths.tolist() == list(map(len, pieces))
        assert vocabulary.blank.tolist() == list(map(bytes.isspace, pieces))
