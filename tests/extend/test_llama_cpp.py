"""The ids of llama.cpp's probe text, hashed as its converter does. The hashes are those that the converter lists."""

from hashlib import sha256

import pytest
from transformers import AutoTokenizer

from tokstat.extend.llama_cpp import PROBE
from tokstat.extend.plan import read_plan

GPT2 = "3ce83efda5659b07b1ad37ca97ca5797ea4285d9b9ab0dc679e4a720c9da7454"


def converter_hash(folder):
    return sha256(str(AutoTokenizer.from_pretrained(folder).encode(PROBE)).encode()).hexdigest()


def test_an_extension_of_gpt2_still_has_the_hash_that_the_converter_knows(run, load, sample, tmp_path):
    # Each of these words joins two of GPT-2's tokens for the probe, and would otherwise be among the first learned.
    corpus = [f"{line} emojis" if number % 8 else line for number, line in enumerate(sample("mri_Latn")[:12])]
    result = run(base=load("gpt2"), corpus=corpus + sample("mri_Latn")[12:] + sample("swh_Latn"), tokens=100)
    assert converter_hash(tmp_path / "out") == GPT2
    assert "will recognise this tokenizer" in " ".join(result.summary)
    run(base=load("gpt2"), corpus=corpus, require=["emojis"], force=True)
    assert converter_hash(tmp_path / "out") != GPT2


@pytest.mark.parametrize("name", ["byte-level", "qwen", "ranks", "small-tekken", "wordpiece"])
@pytest.mark.parametrize("language", ["ukr_Cyrl", "zho_Hans", "mri_Latn"])
def test_the_summary_says_truly_whether_the_probe_keeps_its_ids(extend, name, language):
    extension = extend(name, language)
    before, after = (one.ids([PROBE]).tolist() for one in (extension.base, extension.tokenizer))
    facts = extension.result.details["llama_cpp"]
    assert facts["status"] == ("recognised" if before == after else "not_recognised")
    if name != "wordpiece":  # it has to add characters that the probe holds
        assert (before == after) == ((facts["probe_cost"] or 0) <= 0.01)


def test_the_probe_is_given_up_where_it_costs_over_one_percent(extend):
    result = extend("byte-level").result
    assert result.details["llama_cpp"]["probe_cost"] > 0.01
    assert "will not recognise this tokenizer" in " ".join(result.summary)


def test_replacing_spares_the_tokens_of_the_probe(run, load, sample, tmp_path):
    options = {"corpus": sample("mri_Latn"), "tokens": 300, "replace": True}
    result = run(base=load("gpt2"), **options)
    assert len(read_plan(tmp_path / "out").tokens) > 100
    assert converter_hash(tmp_path / "out") == GPT2
    assert result.details["llama_cpp"]["status"] == "recognised"
