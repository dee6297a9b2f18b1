"""The main commands, with no extra installed. CI also runs these with every dependency at its lower bound."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer

import tokstat


def test_compare_counts_as_sentencepiece_does(cli, load, sample, tmp_path):
    command = ["compare", "-c", "sample", "-l", "ukr", "-t", "mistral,gemma,gpt2,llama3", "-f", "json"]
    done = cli(*command, "--plot", tmp_path / "plot.svg")
    assert done.returncode == 0, done.stderr
    rows = {row["tokenizer"]: row for row in json.loads(done.stdout)["results"] if row["language"] == "ukr_Cyrl"}
    for name in ("mistral", "gemma"):
        processor = SentencePieceProcessor(model_file=str(load(name).source.path))
        assert rows[name]["tokens"] == sum(map(len, processor.encode(sample("ukr_Cyrl"))))
    assert len(rows) == 4 and "mistral" in (tmp_path / "plot.svg").read_text("utf-8")


@pytest.mark.parametrize("command", ["compare", "extend", "tune"])
def test_help_is_printed(cli, command):
    assert "--corpus" in cli(command, "--help").stdout


def test_the_table_the_frame_and_the_report_are_made(tmp_path):
    result = tokstat.compare(["tha"], ["mistral"], "sample")
    assert f"{result.table['tokens'][0]:,}" in result.render()
    tokstat.report(["tha"], ["mistral"], "sample", output=tmp_path / "report.html")
    assert "Thai" in (tmp_path / "report.html").read_text("utf-8")


def test_extend_and_export_give_a_model_its_new_rows(cli, sample, tmp_path):
    done = cli("extend", "--base", "mistral", "-c", "sample", "-l", "ukr", "--tokens", 100, "-o", tmp_path / "ukr")
    assert done.returncode == 0, done.stderr
    assert SentencePieceProcessor(model_file=str(tmp_path / "ukr/tokenizer.model")).vocab_size() == 32_100

    model = tmp_path / "model"
    tokstat.train_tokenizer({"eng": sample("eng_Latn")}, model, vocab_size=400)
    tokstat.extend_tokenizer(model, {"ukr": sample("ukr_Cyrl")}, tokens=50, output=tmp_path / "extension")
    config = {"model_type": "llama", "vocab_size": 400, "hidden_size": 8, "tie_word_embeddings": True}
    (model / "config.json").write_text(json.dumps(config))
    save_file({"model.embed_tokens.weight": np.full((400, 8), 0.5, np.float16)}, model / "model.safetensors")
    tokstat.export_checkpoint(tmp_path / "extension", model, tmp_path / "out", pad_to=1)
    size = Tokenizer.from_file(str(tmp_path / "out/tokenizer.json")).get_vocab_size()
    embedding = load_file(tmp_path / "out/model.safetensors")["model.embed_tokens.weight"]
    assert size > 400 and embedding.tolist() == [[0.5] * 8] * size


def test_trim_keeps_the_cut_of_its_corpus(sample, tmp_path):
    lines = sample("ukr_Cyrl")[:10]
    tokstat.train_tokenizer("sample", tmp_path / "base", languages=["ukr", "eng"], vocab_size=900)
    tokstat.trim_tokenizer(tmp_path / "base", lines, tmp_path / "small")
    old, new = (Tokenizer.from_file(str(tmp_path / name / "tokenizer.json")) for name in ("base", "small"))
    assert new.get_vocab_size() < 700 and all(new.encode(line).tokens == old.encode(line).tokens for line in lines)
