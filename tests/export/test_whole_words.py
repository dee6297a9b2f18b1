"""A plan with a wider pattern, exported onto models whose tokenizer classes would build their own."""

import json
import shutil

import pytest
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from tokstat import export_checkpoint, extend_tokenizer, tune
from tokstat.extend.plan import read_plan

CLASSES = {"gpt2": "GPT2Tokenizer", "qwen": "Qwen2Tokenizer", "qwen2": "Qwen2Tokenizer", "neox": "GPTNeoXTokenizer"}


@pytest.fixture
def model(build, load, sample, monkeypatch):
    """A tiny model with GPT-2's first 600 tokens, saved by its family's tokenizer class."""
    monkeypatch.setattr("tokstat.extend.verify.probe_texts", lambda *_: sample("hin_Deva")[:8])

    def make(family):
        import transformers

        stored = load("gpt2").document["model"]
        vocab = {name: id for name, id in stored["vocab"].items() if id < 599} | {"<|endoftext|>": 599}
        merges = [tuple(merge.split(" ")) for merge in stored["merges"][: 599 - 256]]
        folder = build(family)
        kind = getattr(transformers, CLASSES[family])
        kind(vocab=vocab, merges=merges, pad_token="<|endoftext|>").save_pretrained(folder)
        (folder / "vocab.json").write_text(json.dumps(vocab))
        (folder / "merges.txt").write_text("\n".join(map(" ".join, merges)))
        return folder

    return make


@pytest.mark.parametrize("family", CLASSES)
def test_auto_tokenizer_gives_the_export_the_plans_ids(model, sample, tmp_path, family):
    base, lines = model(family), sample("hin_Deva") + sample("eng_Latn")
    extend_tokenizer(base, sample("hin_Deva"), tokens=300, whole_words=True, output=tmp_path / "plan")
    export_checkpoint(tmp_path / "plan", base, tmp_path / "export")
    planned = Tokenizer.from_file(str(tmp_path / "plan" / "tokenizer.json"))
    exported = AutoTokenizer.from_pretrained(tmp_path / "export")
    assert exported(lines)["input_ids"] == [found.ids for found in planned.encode_batch(lines)]
    assert len(exported(" में")["input_ids"]) == 1
    exported.save_pretrained(tmp_path / "saved")
    shutil.copy(tmp_path / "export" / "config.json", tmp_path / "saved")
    assert AutoTokenizer.from_pretrained(tmp_path / "saved")(lines)["input_ids"] == exported(lines)["input_ids"]
    assert not {"vocab.json", "merges.txt"} & {path.name for path in (tmp_path / "export").iterdir()}


def test_qwen2s_export_keeps_the_pattern_when_tuned_and_when_its_code_is_trusted(model, sample, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    base = model("qwen2")
    extend_tokenizer(base, sample("hin_Deva"), tokens=300, whole_words=True, output=tmp_path / "plan")
    export_checkpoint(tmp_path / "plan", base, tmp_path / "export")
    tune(tmp_path / "export", sample("hin_Deva"), tmp_path / "tuned", steps=1, length=16, teachers=base)
    for trusted in (False, True):
        assert len(AutoTokenizer.from_pretrained(tmp_path / "tuned", trust_remote_code=trusted)(" में")["input_ids"]) == 1


def test_an_ordinary_plan_on_top_keeps_the_pattern(model, sample, tmp_path):
    base = model("gpt2")
    extend_tokenizer(base, sample("hin_Deva"), tokens=300, whole_words=True, output=tmp_path / "plan")
    export_checkpoint(tmp_path / "plan", base, tmp_path / "first")
    extend_tokenizer(tmp_path / "first", sample("ukr_Cyrl"), tokens=20, output=tmp_path / "more")
    export_checkpoint(tmp_path / "more", tmp_path / "first", tmp_path / "second")
    assert len(AutoTokenizer.from_pretrained(tmp_path / "second")(" में")["input_ids"]) == 1
    assert read_plan(tmp_path / "second" / "extension").pattern == read_plan(tmp_path / "plan").pattern
