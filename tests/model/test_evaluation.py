import json
import math
import shutil
import sys

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import tokstat
from tokstat import TokstatError
from tokstat.model.checkpoints import Checkpoint
from tokstat.model.inference import causal_windows


def nats(model, ids, given=0):
    """transformers' own loss over `ids[given:]`, after the start token."""
    labels = torch.tensor([[-100] * (given + 1) + ids[given:]])
    return model(torch.tensor([[0, *ids]]), labels=labels).loss.item() * (len(ids) - given)


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")
    return path


@pytest.fixture
def no_weights(monkeypatch):
    monkeypatch.setattr(Checkpoint, "load", lambda *_: pytest.fail("a model was loaded before the refusal"))


@pytest.mark.parametrize("name", ["tied", "gemma"])
def test_bits_per_byte_is_the_models_own_loss_over_the_bytes(name, tiny, direct, sample):
    texts = [*sample("ukr_Cyrl")[:20], "a </s> b", "x"]
    model, encode = direct(tiny(name))
    expected = sum(nats(model, encode(text)) for text in texts) / math.log(2) / len("".join(texts).encode())
    (row,) = tokstat.evaluate(tiny(name), {"ukr": texts}).rows
    assert row["bits_per_byte"] == pytest.approx(expected, rel=1e-5)
    assert row["bits_per_byte_low"] < row["bits_per_byte"] < row["bits_per_byte_high"]
    assert (row["model"], row["language"], row["lossy"]) == (str(tiny(name)), "ukr_Cyrl", False)


def test_a_segment_longer_than_the_context_is_scored_to_its_end(tiny, direct, sample):
    text = " ".join(sample("eng_Latn")[:6])
    model, encode = direct(tiny("gpt2"))
    ids, total = encode(text), 0.0
    assert len(ids) > 3 * 40
    for place, id in enumerate(ids):  # windows of 40 end at every 20th token
        begin = max(0, min(len(ids), (place // 20 + 1) * 20) - 40)
        total -= model(torch.tensor([[0, *ids[begin:place]]])).logits[0, -1].log_softmax(-1)[id].item()
    (row,) = tokstat.evaluate(tiny("gpt2"), {"eng": [text]}).rows
    assert row["bits_per_byte"] == pytest.approx(total / math.log(2) / len(text.encode()), rel=1e-5)
    assert row["bits_per_byte_low"] is None


@given(st.integers(0, 90), st.integers(0, 90), st.integers(2, 33))
def test_windows_score_each_token_once_after_the_one_before_it(count, skipped, size):
    ids = list(range(1, count + 1))
    windows = list(causal_windows(0, ids, skipped, 0, size))
    assert [id for window in windows for id in window.targets] == ids[skipped:]
    for window in windows:
        assert len(window.inputs) <= size
        assert window.inputs[window.first :] == [id - 1 for id in window.targets]


def test_models_are_tested_against_the_first(tiny, tmp_path, sample):
    twin = shutil.copytree(tiny("untied"), tmp_path / "twin")
    result = tokstat.evaluate([tiny("untied"), twin, tiny("untied", 300)], "sample", "eng")
    first, same, smaller = result.rows
    assert (first["bits_per_byte_p_value"], same["bits_per_byte_p_value"]) == (None, 1)
    assert smaller["bits_per_byte_p_value"] < 0.01
    assert smaller["bytes"] == first["bytes"] and smaller["tokens"] > first["tokens"]
    for format in ("table", "json", "csv", "markdown", "latex"):
        assert f"{first['bits_per_byte']:.3f}"[:3] in result.render(format)


def test_a_model_with_only_a_sentencepiece_file_is_scored(load, direct, tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes)).save_pretrained(tmp_path)
    shutil.copy(load("mistral").source.path, tmp_path / "tokenizer.model")
    model, encode = direct(tmp_path)
    ids = torch.tensor([[1, *encode("Good day")]])
    expected = model(ids, labels=ids).loss.item() * (ids.shape[1] - 1) / math.log(2) / len("Good day")
    assert tokstat.evaluate(tmp_path, {"eng": ["Good day"]}).rows[0]["bits_per_byte"] == pytest.approx(expected)


def test_one_conversation_gives_no_interval_and_no_test(tiny, sample, tmp_path):
    turns = [{"role": "user", "content": line} for line in sample("eng_Latn")[:40]]
    file = write_lines(tmp_path / "chat.jsonl", [{"messages": turns}])
    result = tokstat.evaluate([tiny("untied"), tiny("untied", 300)], file, "eng")
    assert [(row["bits_per_byte_low"], row["bits_per_byte_p_value"]) for row in result.rows] == [(None, None)] * 2
    assert result.signature["resampling"] == "records"


def test_a_tokenizer_that_drops_characters_is_marked(tiny, tmp_path):
    folder = shutil.copytree(tiny("untied"), tmp_path / "lossy")
    document = json.loads((folder / "tokenizer.json").read_text("utf-8"))
    document["normalizer"] = {"type": "Replace", "pattern": {"String": "ā"}, "content": ""}
    (folder / "tokenizer.json").write_text(json.dumps(document))
    result = tokstat.evaluate(folder, {"mri": ["Māori"]})
    assert (result.rows[0]["lost_character_rate"], result.rows[0]["lossy"]) == (0.2, True)
    assert "Lossy" in result.render()


@pytest.fixture
def pairs(sample):
    words = [line.split()[:5] for line in sample("swe_Latn")[:24]]
    return [(" ".join(line), " ".join(line[::-1])) for line in words]


def test_pairs_are_decided_by_likelihood_and_by_pseudo_likelihood(pairs, tiny, direct, tmp_path):
    causal, encode = direct(tiny("tied"))
    masked, _ = direct(tiny("masked"), transformers.AutoModelForMaskedLM)

    def pseudo(text):
        ids = torch.tensor([0, *encode(text), 2])
        hidden = torch.eye(len(ids), dtype=torch.bool)[1:-1]
        rows = ids.repeat(len(hidden), 1)
        return masked(rows.masked_fill(hidden, 3), labels=rows.masked_fill(~hidden, -100)).loss.item() * len(hidden)

    for name, cost in (("tied", lambda text: nats(causal, encode(text))), ("masked", pseudo)):
        # Each pair is turned the way that the direct calculation prefers, but for the last four.
        ordered = [sorted(pair, key=cost, reverse=index >= 20) for index, pair in enumerate(pairs)]
        file = write_lines(tmp_path / "pairs.jsonl", [{"good": good, "bad": bad} for good, bad in ordered])
        (row,) = tokstat.evaluate(tiny(name), pairs=file).rows
        assert (row["accuracy"], row["items"], row["ties"]) == (pytest.approx(20 / 24), 24, 0)


def test_choices_are_decided_by_likelihood_per_byte_and_grouped_by_subject(tiny, direct, sample, tmp_path):
    model, encode = direct(tiny("tied"))
    lines, records = sample("ukr_Cyrl"), []
    for index in range(10):
        question, options = " ".join(lines[index].split()[:4]), list(dict.fromkeys(lines[index + 10].split()))[:4]
        costs = [
            nats(model, encode(f"{question} {option}"), len(encode(question))) / len(f" {option}".encode())
            for option in options
        ]
        answer = "АБВГ"[costs.index((min if index < 7 else max)(costs))]
        answers = [{"marker": marker, "text": text} for marker, text in zip("АБВГ", options, strict=True)]
        records.append(
            {"question": question, "answers": answers, "correct_answers": [answer], "subject": "ab"[index > 4]}
        )
    rows = tokstat.evaluate(tiny("tied"), choices=write_lines(tmp_path / "exam.jsonl", records)).rows
    found = [(row["subject"], row["items"], row["accuracy"], row["chance"]) for row in rows]
    assert found == [("a", 5, 1, 0.25), ("b", 5, 0.4, 0.25), ("all", 10, 0.7, 0.25)]


@pytest.mark.parametrize(
    "task",
    [
        {"corpus": "sample", "languages": "ukr"},
        {"corpus": {"eng": ["a"], "mri": ["b"]}, "parallel": True, "translate": "eng:mri", "shots": 0},
    ],
)
def test_a_masked_model_is_refused_before_any_model_runs(task, tiny, no_weights):
    with pytest.raises(TokstatError, match=r"is a masked model, and .* needs a causal one"):
        tokstat.evaluate([tiny("tied"), tiny("masked")], **task)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "t5"}, "is an encoder-decoder"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "predicts no tokens"),
        ({"model_type": "bert", "architectures": ["BertModel"]}, "predicts no tokens"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, "never runs a model's own code"),
        ({"hidden_size": "wide"}, "cannot read the config"),
        ({"vocab_size": 300}, "only 300 rows"),
    ],
)
def test_a_model_of_another_kind_is_refused(config, message, tiny, tmp_path, no_weights):
    path = shutil.copytree(tiny("tied"), tmp_path / "model") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config))
    with pytest.raises(TokstatError, match=message):
        tokstat.evaluate(path.parent, "sample", "eng")


def test_a_model_without_its_head_is_not_scored_with_a_random_one(tiny, tmp_path):
    path = shutil.copytree(tiny("tied"), tmp_path / "model") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"tie_word_embeddings": False}))
    with pytest.raises(TokstatError, match=r"lacks weights .* lm_head"):
        tokstat.evaluate(path.parent, "sample", "eng")


def test_a_pair_too_long_for_a_masked_model_is_named(tiny, tmp_path, no_weights):
    file = write_lines(tmp_path / "pairs.jsonl", [{"good": "a", "bad": "b"}, {"good": "c", "bad": "界" * 21}])
    with pytest.raises(TokstatError, match=r"line 2: a sentence of 63 tokens, .* reads 62"):
        tokstat.evaluate(tiny("masked"), pairs=file)


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torch", None)
    for call in (lambda: tokstat.evaluate("a/b", "sample"), lambda: tokstat.tune("a/b", "sample", tmp_path / "out")):
        with pytest.raises(TokstatError, match=r"needs torch\. .*\[model\]"):
            call()


def test_the_command_prints_json_alone(cli, tiny):
    done = cli("evaluate", tiny("tied"), "--corpus", "sample", "--lang", "ukr,eng", "--limit", 3, "--format", "json")
    rows = json.loads(done.stdout)["results"]
    assert [(row["language"], row["segments"]) for row in rows] == [("ukr_Cyrl", 3), ("eng_Latn", 3)]


def test_the_result_never_replaces_a_file_of_a_model(cli, tiny, tmp_path):
    before = (shutil.copytree(tiny("tied"), tmp_path / "m") / "config.json").read_bytes()
    done = cli("evaluate", "./m", "--corpus", "sample", "--lang", "ukr", "-o", "m/config.json", cwd=tmp_path)
    assert done.returncode == 1 and "would destroy" in done.stderr
    assert (tmp_path / "m/config.json").read_bytes() == before


@pytest.mark.parametrize("stated", [{}, {"bos_token_id": 100}], ids=["left out", "an ordinary token"])
def test_a_start_token_that_the_config_does_not_name_is_the_tokenizers(stated, tiny, tmp_path):
    path = shutil.copytree(tiny("tied"), tmp_path / "model") / "config.json"
    config = {key: value for key, value in json.loads(path.read_text()).items() if key != "bos_token_id"}
    path.write_text(json.dumps(config | stated))
    own, left_out = tokstat.evaluate([tiny("tied"), path.parent], "sample", "eng", limit=2).rows
    assert own["bits_per_byte"] == left_out["bits_per_byte"]  # Llama's class would start with id 1


def test_a_malformed_task_file_is_refused_before_torch_is_imported(cli, tmp_path):
    file = write_lines(tmp_path / "pairs.jsonl", [{"good": "a"}])
    done = cli("evaluate", "a/b", "--pairs", file, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 1 and "line 1: bad or sentence_bad is missing" in done.stderr
    assert "| torch" not in done.stderr.replace("  ", "")


def test_the_scores_are_not_saved_over_the_corpus_or_the_model(tiny, tmp_path):
    (corpus := tmp_path / "text.txt").write_text("Good day.", encoding="utf-8")
    result = tokstat.evaluate(tiny("tied"), corpus)
    for path in (corpus, tiny("tied") / "config.json"):
        with pytest.raises(TokstatError, match="would destroy"):
            result.save(path)


def test_mpts_length_limit_is_kept(tiny, sample, tmp_path):
    folder = shutil.copytree(tiny("tied"), tmp_path / "model")
    config = transformers.MptConfig(d_model=16, n_heads=2, n_layers=1, max_seq_len=32, vocab_size=400)
    transformers.MptForCausalLM(config).save_pretrained(folder)
    by_default, stated = (tokstat.evaluate(folder, sample("ukr_Cyrl")[:2], context=size).rows for size in (2048, 32))
    assert by_default[0]["tokens"] > 64 and by_default[0]["bits_per_byte"] == stated[0]["bits_per_byte"]


def test_a_path_in_an_unknown_users_home_is_reported_as_missing(tiny, tmp_path):
    path, output = "~nouser/missing", tmp_path / "out"
    for call in (
        lambda: tokstat.evaluate(path, "sample", "eng"),
        lambda: tokstat.evaluate(tiny("tied"), pairs=path),
        lambda: tokstat.evaluate(corpus="sample", translate="eng:ukr", hypotheses=path),
        lambda: tokstat.tune(path, "sample", output, languages="ukr"),
        lambda: tokstat.tune(tiny("tied"), "sample", output, languages="ukr", train="all", teachers=path),
        lambda: tokstat.tune(tiny("tied"), "sample", output, languages="ukr", from_config=path),
    ):
        with pytest.raises(TokstatError, match="~nouser/missing"):
            call()
