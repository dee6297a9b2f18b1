"""A tuned checkpoint's rows go onto a sibling."""

import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import tokstat
from tokstat import TokstatError, export_checkpoint

MATRICES = ("model.embed_tokens.weight", "lm_head.weight")


@pytest.fixture
def tuned(tmp_path):
    def make(tokens, model, **options):
        export_checkpoint(tokens, model, tmp_path / "exported")
        settings = {"languages": "ukr", "limit": 10, "steps": 2, "length": 16, "replay": 0}
        tokstat.tune(tmp_path / "exported", "sample", tmp_path / "tuned", **settings | options)
        return tmp_path / "tuned"

    return make


def sibling_of(model, folder):
    """The same model with other weights, in bf16."""
    shutil.copytree(model, folder)
    weights = {name: (values + 1).bfloat16() for name, values in load_file(model / "model.safetensors").items()}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


@pytest.mark.parametrize("train", ["rows", "lora"])
def test_the_sibling_gets_the_trained_rows_and_keeps_all_else(train, tiny, tuned, tensors, tmp_path):
    extension, model = tiny("llama")
    source, sibling = tuned(extension, model, train=train), sibling_of(model, tmp_path / "instruct")
    result = export_checkpoint(source, sibling, out := tmp_path / "out")
    own, trained, written = map(tensors, (sibling, source, out))
    for name, values in written.items():
        expected = torch.cat([own[name], trained[name][600:].bfloat16()]) if name in MATRICES else own[name]
        assert values.equal(expected), name
    assert ("Only its new tokens' rows are carried" in " ".join(result.summary)) == (train == "lora")
    assert not result.rows[0]["needs_training"] and "needs training" not in (out / "README.md").read_text("utf-8")
    again = tokstat.tune(out, "sample", tmp_path / "again", languages="ukr", limit=10, steps=1, length=8)
    assert again.details["base"] == str(sibling) and again.details["trained_parameters"] == 2 * 40 * 16


def test_rows_for_a_whole_tokenizer_are_carried_too(tiny, small, tuned, tensors, tmp_path):
    _, model = tiny("llama")
    source, sibling = tuned(small("unigram")[0], model), sibling_of(model, tmp_path / "instruct")
    export_checkpoint(source, sibling, tmp_path / "out")
    start, trained, written = (tensors(tmp_path / name)[MATRICES[1]] for name in ("exported", "tuned", "out"))
    new = (start != trained).any(dim=1)
    assert written[new].equal(trained[new].bfloat16()) and written[:600][~new[:600]].equal(
        (start[:600][~new[:600]] + 1).bfloat16()
    )
    assert (tmp_path / "out/tokenizer.json").read_bytes() == (source / "tokenizer.json").read_bytes()


def test_a_model_that_the_rows_do_not_fit_is_refused(tiny, tuned, tmp_path):
    source = tuned(*tiny("llama"))
    for family, settings, options, message in [
        ("llama", {"hidden_size": 32}, {}, "16 numbers each, and its rows have 32"),
        ("llama", {"tie_word_embeddings": True}, {}, "only one of the two models has an untied head"),
        ("xlm-r", {}, {}, "whose vocabulary is not the one"),
        ("llama", {}, {"init": "mean"}, "need no --init"),
    ]:
        with pytest.raises(TokstatError, match=message):
            export_checkpoint(source, tiny(family, **settings)[1], tmp_path / "out", **options)
        assert not list(tmp_path.glob("*out*"))
