import pytest
import tokenizers
from tokenizers import Regex, normalizers, pre_tokenizers

import tokstat
from tokstat.corpus import Batch
from tokstat.model.alignment import cut_differently, retokenize

SPECIAL = {0: 0, 2: 2}


def split_by(pattern):
    bytes_only = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), bytes_only])


@pytest.fixture
def variant(tiny, tmp_path_factory):
    """variant(normalizer=...) is a tiny tokenizer with that stage replaced, in the library and in tokstat."""

    def build(hindi=True, **stages):
        library = tokenizers.Tokenizer.from_file(str(tiny("tied", hindi=hindi) / "tokenizer.json"))
        library.post_processor, library.encode_special_tokens = None, True
        for name, stage in stages.items():
            setattr(library, name, stage)
        library.save(str(path := tmp_path_factory.mktemp("variant") / "tokenizer.json"))
        return library, tokstat.load_tokenizer(path)

    return build


def byte_ends(library, ids):
    """A byte-level token's name has a character for each byte."""
    return [len("".join(map(library.id_to_token, ids[: place + 1]))) for place in range(len(ids))]


def shared_ends(ours, theirs):
    return {place: theirs.index(end) for place, end in enumerate(ours) if end in theirs}


@pytest.mark.parametrize("related", [True, False])
def test_the_text_between_special_tokens_is_encoded_anew_and_shared_ends_are_found(related, variant, sample):
    (one, source), (other, target) = variant(), variant(related, pre_tokenizer=split_by(r" ?\S+"))
    first, second = " ".join(sample("hin_Deva")[:12]), f"{sample('eng_Latn')[0]} <s> {sample('hin_Deva')[1]}"
    window, ids = ([0, *each.encode(first).ids, 2, 0, *each.encode(second).ids] for each in (one, other))
    aligned = retokenize(window, source, target, SPECIAL)
    assert aligned.ids == ids != window
    assert aligned.ends == shared_ends(byte_ends(one, window), byte_ends(other, ids))
    assert 3 < len(aligned.ends) < len(window)


def test_a_character_that_the_window_cuts_is_left_out(variant, sample):
    (one, source), (other, target) = variant(hindi=False), variant()
    text = sample("hin_Deva")[0].replace(" ", "")[:5]
    whole = one.encode(text).ids
    assert len(whole) == 15  # a token for each byte
    for begin in range(15):
        for end in range(begin + 1, 16):
            first = -(-begin // 3)
            ids = other.encode(text[first : end // 3]).ids
            aligned = retokenize([0, *whole[begin:end]], source, target, SPECIAL)
            assert aligned.ids == [0, *ids]
            ends = [3 * first - begin + length for length in byte_ends(other, ids)]
            assert aligned.ends == {0: 0} | {length: place + 1 for place, length in enumerate(ends)}


def test_where_the_target_changes_the_text_only_its_unchanged_start_and_end_align(variant):
    (one, source), (other, target) = variant(), variant(normalizer=normalizers.NFKC())
    window = [0, *one.encode("the ½ of the").ids]
    aligned = retokenize(window, source, target, SPECIAL)
    assert aligned.ids == [0, *other.encode("the ½ of the").ids]
    read = {one.decode(window[: ours + 1]): other.decode(aligned.ids[: at + 1]) for ours, at in aligned.ends.items()}
    assert {"the", "the ½ of", "the ½ of the"} <= read.keys()
    assert all(other.normalizer.normalize_str(ours) == theirs for ours, theirs in read.items())


@pytest.mark.parametrize("algorithm", ["unigram", "wordpiece"])
def test_added_and_dropped_spaces_do_not_shift_the_ends(algorithm, sample, tmp_path):
    for size in (400, 500):
        tokstat.train_tokenizer(sample("eng_Latn"), tmp_path / str(size), algorithm=algorithm, vocab_size=size)
    paths = [tmp_path / size / "tokenizer.json" for size in ("400", "500")]
    text = sample("eng_Latn")[0]
    ours, theirs = (tokenizers.Tokenizer.from_file(str(path)).encode(text, add_special_tokens=False) for path in paths)
    aligned = retokenize([0, *ours.ids], *map(tokstat.load_tokenizer, paths), {0: 0})
    assert aligned.ids == [0, *theirs.ids]
    expected = shared_ends(*([0, *(end for _, end in one.offsets)] for one in (ours, theirs)))
    assert aligned.ends == expected


def test_only_rules_that_change_the_tokens_count_as_different(variant, sample):
    base = variant()[1]
    hindi, english = ([Batch(code, sample(code), "sample")] for code in ("hin_Deva", "eng_Latn"))
    pattern = base.document["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"]
    rewritten = variant(pre_tokenizer=split_by(f"(?:{pattern})"))[1]
    wider = variant(pre_tokenizer=split_by(pattern.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+")))[1]
    assert not cut_differently(rewritten, base, {}, hindi + english)
    assert not cut_differently(wider, base, {}, english)
    assert cut_differently(wider, base, {}, english + hindi)
