import json
import subprocess
import sys
import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import Tokenizer

import tokstat
from tokstat import TokstatError
from tokstat.corpus import Batch
from tokstat.corpus.sampling import split_held_out
from tokstat.train.algorithms import blank_tokenizer

ALGORITHMS = ["bpe", "unigram", "wordpiece"]
SIZE = 900


@pytest.fixture(scope="module")
def texts(sample):
    return {code: sample(code) for code in ("eng_Latn", "mri_Latn", "ukr_Cyrl")}


@pytest.fixture(scope="module")
def trained(texts, tmp_path_factory):
    """For each algorithm: the folder, the result, and the file as the tokenizers library loads it."""
    found = {}
    for algorithm in ALGORITHMS:
        folder = tmp_path_factory.mktemp(algorithm) / "out"
        result = tokstat.train_tokenizer(texts, folder, algorithm=algorithm, vocab_size=SIZE)
        found[algorithm] = folder, result, Tokenizer.from_file(str(folder / "tokenizer.json"))
    return found


def auto(folder):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)


def count(folder, lines):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return sum(map(len, tokenizer.encode_batch(lines, add_special_tokens=False)))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_folder_has_the_size_asked_for_and_loads_in_autotokenizer_and_compare(trained, texts, algorithm):
    folder, _, tokenizer = trained[algorithm]
    loaded, lines = auto(folder), texts["ukr_Cyrl"]
    assert sorted(loaded.get_vocab().values()) == list(range(SIZE))
    assert loaded(lines)["input_ids"] == [found.ids for found in tokenizer.encode_batch(lines)]
    assert len(set(map(len, loaded(lines, padding=True)["input_ids"]))) == 1
    (row,) = tokstat.compare(tokenizers=[folder], corpus={"ukr": lines}).rows
    assert row["tokens"] == count(folder, lines)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_fertility_is_counted_on_the_held_out_lines(trained, texts, algorithm):
    folder, result, _ = trained[algorithm]
    assert [row["language"] for row in result.rows] == list(texts)
    for row in result.rows:
        held_out = split_held_out(Batch(row["language"], texts[row["language"]]), 0.05, 0)[1]
        assert row["tokens"] == (count(folder, held_out) if held_out else None)
        assert row["training_bytes"] == row["corpus_bytes"] - len("".join(held_out).encode())
    assert any(row["tokens_per_word"] for row in result.rows)
    assert json.loads((folder / "training.json").read_bytes())["results"] == result.rows


@pytest.mark.parametrize("algorithm", ["bpe", "unigram"])
@given(text=st.text())
@example(text=" a▁b  <0x41> e\u0301 ﬁ İ \t\r\n\x00 हिन्दी 👩🏽‍🔬 " + "ก" * 500 + " " * 99)
def test_bpe_and_unigram_give_back_any_text(trained, algorithm, text):
    tokenizer = trained[algorithm][2]
    assert tokenizer.decode(tokenizer.encode(text, add_special_tokens=False).ids, skip_special_tokens=False) == text


def test_wordpiece_keeps_case_accents_and_long_runs_and_knows_each_letter_in_every_place(trained):
    tokenizer = trained["wordpiece"][2]
    for word in ["Māori", "Україна", "аУ", "ā" * 500, "zQ7"]:
        assert tokenizer.decode(tokenizer.encode(word).ids).replace(" ", "") == word


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("word", ["हिन्दी", "தமிழ்", "น้ำที่", "مُحَمَّد", "می‌خواهم", unicodedata.normalize("NFD", "Māori")])
def test_marks_stay_with_their_letters(algorithm, word):
    assert len(blank_tokenizer(algorithm).pre_tokenizer.pre_tokenize_str(f"{word} {word}.")) == 3


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_same_command_gives_the_same_file(trained, texts, tmp_path, algorithm):
    tokstat.train_tokenizer(texts, tmp_path / "again", algorithm=algorithm, vocab_size=SIZE)
    assert (tmp_path / "again/tokenizer.json").read_bytes() == (trained[algorithm][0] / "tokenizer.json").read_bytes()


def test_special_tokens_take_the_first_ids_and_their_roles(sample, tmp_path):
    typed = "<s>, </s>,<pad>,[UNK],[MASK],<|tool|>"
    folder = tmp_path / "out"
    tokstat.train_tokenizer(sample("swe_Latn"), folder, algorithm="wordpiece", vocab_size=400, special_tokens=typed)
    loaded = auto(folder)
    roles = [loaded.bos_token_id, loaded.eos_token_id, loaded.pad_token_id, loaded.unk_token_id, loaded.mask_token_id]
    assert roles == [0, 1, 2, 3, 4]
    assert loaded("[MASK] 語<|tool|>")["input_ids"] == [0, 4, 3, 5, 1]
    assert sorted(loaded.all_special_ids) == list(range(6))
    assert (folder / "vocab.txt").read_text("utf-8").splitlines() == loaded.convert_ids_to_tokens(range(400))


def test_a_decoder_opens_with_bos_and_a_needed_unk_is_added(sample, tmp_path, caplog):
    lines = sample("eng_Latn")
    tokstat.train_tokenizer(lines, tmp_path / "out", algorithm="unigram", vocab_size=500, special_tokens=["<bos>"])
    loaded = auto(tmp_path / "out")
    assert (loaded("")["input_ids"], loaded.unk_token_id) == ([0], 1)
    assert "needs an unknown token" in caplog.text


def test_even_sampling_and_parity_lower_a_small_languages_premium(sample, tmp_path):
    english, maori = sample("eng_Latn"), sample("mri_Latn")
    corpus = {"eng": [f"{line} {copy}" for copy in range(30) for line in english[:48]], "mri": maori[:48]}
    steer = {"eng": english[:48], "mri": maori[:48]}
    premiums = {}
    for sampling in ("proportional", "alpha:0.3", "unimax:30", "parity"):
        folder = tmp_path / sampling.partition(":")[0]
        options = {"sampling": sampling, "steer": steer if sampling == "parity" else None}
        result = tokstat.train_tokenizer(corpus, folder, vocab_size=600, **options)
        assert result.details["vocab_size"] == 600
        premiums[sampling] = count(folder, maori[48:]) / count(folder, english[48:])
    assert max(premiums["alpha:0.3"], premiums["unimax:30"], premiums["parity"]) < 0.85 * premiums["proportional"]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_tiny_corpus_gives_fewer_tokens_and_says_so(tmp_path, caplog, algorithm):
    result = tokstat.train_tokenizer(["kia ora koutou"], tmp_path / "out", algorithm=algorithm)
    assert f"supports only {len(auto(tmp_path / 'out')):,} of the 32,000" in caplog.text
    assert result.rows[0]["tokens_per_word"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithm": "char"}, "not one of bpe"),
        ({"vocab_size": 200}, "leaves nothing to learn.*259"),
        ({"vocab_size": 280, "algorithm": "unigram"}, "corpus's characters"),
        ({"vocab_size": 100, "algorithm": "wordpiece"}, "corpus's characters"),
        ({"vocab_size": 10**9}, "over the limit"),
        ({"budget": 5000}, "to 2,000"),
        ({"budget": 0.001, "corpus": {"eng": ["a" * 1500]}}, "raise --budget"),
        ({"special_tokens": "<s> </s>"}, "commas between"),
        ({"special_tokens": "MASK"}, "could be an ordinary token"),
        ({"sampling": "parity"}, "needs parallel text"),
        ({"sampling": "parity", "steer": "sample", "algorithm": "unigram"}, "is a BPE trainer"),
        ({"sampling": "parity", "steer": {"eng": ["a"], "mri": ["b"]}}, "ukr|Ukrainian"),
        ({"steer": "sample"}, "--steer is for"),
        ({"sampling": "unimax", "corpus": ["no language here"]}, "LANG=PATH"),
        ({"corpus": []}, "needs text"),
    ],
)
def test_a_request_that_cannot_work_gets_one_message_and_writes_nothing(texts, tmp_path, options, message):
    with pytest.raises(TokstatError, match=message):
        tokstat.train_tokenizer(**{"corpus": texts, "output": tmp_path / "out", **options})
    assert not any(tmp_path.iterdir())


def test_the_command_prints_only_json_and_guards_its_folders(cli, sample, tmp_path):
    (tmp_path / "text").mkdir()
    path = tmp_path / "text" / "mri.txt"
    path.write_text("\r\n".join(sample("mri_Latn")), encoding="utf-8-sig")
    command = ["train", "--corpus", f"mri={path}", "--vocab-size", 400, "--format", "json", "-o"]
    printed = cli(*command, tmp_path / "out").stdout
    assert printed.startswith("{")
    assert json.loads(printed)["results"][0]["corpus_bytes"] == len("".join(sample("mri_Latn")).encode())
    assert "--force" in cli(*command, tmp_path / "out").stderr
    assert "no record of writing" in cli(*command, tmp_path / "text", "--force").stderr
    assert path.exists()


def test_a_piped_corpus_trains_like_a_file(cli, sample, tmp_path):
    lines = sample("mri_Latn")
    done = cli("train", "--corpus", "-", "--vocab-size", 400, "-o", tmp_path / "piped", stdin="\n".join(lines))
    assert done.returncode == 0, done.stderr
    tokstat.train_tokenizer(lines, tmp_path / "listed", vocab_size=400)
    assert (tmp_path / "piped/tokenizer.json").read_bytes() == (tmp_path / "listed/tokenizer.json").read_bytes()


def test_training_imports_no_torch(tmp_path):
    script = "import sys, tokstat; tokstat.train_tokenizer('sample', sys.argv[1], languages=['mri'], vocab_size=300)"
    subprocess.run([sys.executable, "-c", f"{script}; assert 'torch' not in sys.modules", tmp_path / "out"], check=True)


def test_the_folder_holds_no_local_path(trained):
    folder = trained["bpe"][0]
    assert not [path.name for path in folder.iterdir() if str(folder.parent).encode() in path.read_bytes()]


def test_parity_is_not_steered_by_text_that_is_not_translations(sample, tmp_path):
    corpus = {"eng": sample("eng_Latn"), "mri": sample("mri_Latn")}
    steer = {"eng": corpus["eng"][1:], "mri": corpus["mri"][:-1]}
    with pytest.raises(tokstat.TokstatError, match="--steer needs translations"):
        tokstat.train_tokenizer(corpus, tmp_path / "out", sampling="parity", steer=steer, vocab_size=400)


def test_the_summary_is_not_saved_over_the_corpus_and_a_small_budget_is_named(texts, tmp_path, caplog):
    (corpus := tmp_path / "ukr.txt").write_text("\n".join(texts["ukr_Cyrl"]), encoding="utf-8")
    result = tokstat.train_tokenizer(corpus, tmp_path / "out", vocab_size=SIZE, budget=0.001, limit=50)
    assert "Raise --budget" in caplog.text and result.signature["limit"] == 50
    with pytest.raises(TokstatError, match="destroy the input"):
        result.save(corpus)


def test_a_tilde_with_an_unknown_user_is_an_ordinary_folder_name(texts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tokstat.train_tokenizer(texts, "~no-such-user/out", vocab_size=300)
    assert (tmp_path / "~no-such-user/out/tokenizer.json").is_file()


@pytest.mark.parametrize("option", ["corpus", "steer"])
def test_force_does_not_write_into_a_folder_that_holds_an_input(texts, tmp_path, option):
    tokstat.train_tokenizer(texts, folder := tmp_path / "out", vocab_size=300)
    for code, lines in texts.items():
        (folder / f"{code}.txt").write_text("\n".join(lines), encoding="utf-8")
    inputs = {"corpus": texts, "steer": texts, option: {code: folder / f"{code}.txt" for code in texts}}
    with pytest.raises(TokstatError, match="destroy the input"):
        tokstat.train_tokenizer(**inputs, output=folder, sampling="parity", vocab_size=300, force=True)
