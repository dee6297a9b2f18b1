import json
import resource
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import save_file

from tokstat import TokstatError, export_checkpoint
from tokstat.commands import export as export_command


@pytest.fixture
def refused(tmp_path):
    def check(extension, model, message, **options):
        before = sorted(tmp_path.rglob("*"))
        with pytest.raises(TokstatError, match=message):
            export_checkpoint(extension, model, **{"output": tmp_path / "out", **options})
        assert sorted(tmp_path.rglob("*")) == before

    return check


def update(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def test_a_plan_for_another_tokenizer_is_refused(tiny, small, refused):
    refused(small("unigram")[1], tiny()[1], "the plan does not fit")


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("config.json", {"image_token_index": 600}, "id 600 .* image_token_index in config.json.*--first-id 601"),
        ("generation_config.json", {"eos_token_id": [1, 610]}, "eos_token_id in generation_config.json"),
        ("tokenizer_config.json", {"added_tokens_decoder": {"600": {"content": "<image>"}}}, "collide.*601"),
        ("config.json", {"quantization_config": {"quant_method": "gptq"}}, "is quantized"),
        ("config.json", {"vocab_size": 592}, "vocab_size is 592"),
        ("config.json", {"is_encoder_decoder": True, "decoder_vocab_size": 90}, "do not share one vocabulary"),
        ("config.json", {"is_encoder_decoder": True, "decoder": {}}, "do not share one vocabulary"),
    ],
)
def test_a_config_that_rules_the_export_out_is_named(tiny, refused, file, changes, message):
    extension, model = tiny()
    update(model / file, **changes)
    refused(extension, model, message)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.embed_tokens.weight": torch.ones(600, 16, dtype=torch.int8)}, "quantized.*I8"),
        ({"model.embed_tokens_per_layer.weight": torch.ones(600, 4)}, "layout of llama.*embed_tokens_per_layer"),
        ({"draft.embed_tokens.weight": torch.ones(600, 16)}, "several token embeddings"),
        ({"model.embed_tokens.weight": None}, "layout of llama: no tensor is named"),
        ({"lm_head.weight": torch.ones(16, 600)}, "lm_head.weight is a second output head, or has other rows"),
    ],
)
def test_an_unknown_layout_is_refused_by_name(tiny, tensors, refused, changes, message):
    extension, model = tiny()
    stored = {name: tensor.clone() for name, tensor in (tensors(model) | changes).items() if tensor is not None}
    save_file(stored, model / "model.safetensors")
    refused(extension, model, message)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("model.embed_tokens_per_layer.weight", (512, 4)),
        ("model.embed_tokens_per_layer.weight", (2048, 4)),  # as many as it has positions
        ("model.layers.0.value_embedding.weight", (1000, 4)),
        ("model.layers.0.mlp.gate.tid2eid", (600, 2)),
        ("model.layers.0.mlp.gate.tid2eid", (597, 2)),
        ("model.lookup.weight", (704, 4)),
        ("draft_head.weight", (16, 600)),
        ("logit_scale", (600,)),
    ],
)
def test_a_further_tensor_indexed_by_token_is_refused_whatever_its_size(tiny, tensors, refused, name, shape):
    extension, model = tiny(rows=640)
    stored = {key: tensor.clone() for key, tensor in tensors(model).items()}
    save_file(stored | {name: torch.ones(shape)}, model / "model.safetensors")
    refused(extension, model, f"{name} also has an entry for each token")


@pytest.mark.parametrize("per_layer", [344, 600, 640])
def test_gemma_3n_is_refused(tiny, refused, per_layer):
    sizes = {"hidden_size_per_layer_input": 4, "laurel_rank": 2, "num_kv_shared_layers": 0}
    refused(*tiny("gemma3n", rows=640, vocab_size_per_layer_input=per_layer, **sizes), "embed_tokens_per_layer")


def test_a_plan_whose_pieces_spell_another_text_is_refused(tiny, refused, tmp_path):
    extension, model = tiny()
    plan = json.loads((extension / "plan.json").read_bytes())
    plan["tokens"][0]["pieces"] = [70, 71]
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    refused(tmp_path / "plan.json", model, "pieces of token 600 do not spell")


def test_a_matrix_smaller_than_its_tokenizer_is_refused(tiny, refused):
    refused(*tiny(rows=300), "has only 300 rows")


@pytest.mark.parametrize(("name", "message"), [("pytorch_model.bin", "pickles"), ("model-q4.gguf", "is GGUF")])
def test_weights_in_other_formats_are_not_opened(tiny, refused, name, message):
    extension, model = tiny()
    (model / "model.safetensors").rename(model / name)
    refused(extension, model, message)
    refused(extension, model / name, message)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("model.safetensors", slice(-10), "not a whole safetensors file"),
        ("config.json", slice(20), "cannot be read as JSON"),
        ("config.json", None, "has no config.json"),
        ("tokenizer.json", None, "has no tokenizer.json"),
    ],
)
def test_a_damaged_download_is_named(tiny, refused, name, content, message):
    extension, model = tiny()
    whole = (model / name).read_bytes()
    (model / name).unlink()
    if content is not None:
        (model / name).write_bytes(whole[content] if isinstance(content, slice) else content)
    refused(extension, model, message)


def test_a_missing_or_distant_shard_is_named(tiny, refused):
    extension, model = tiny(shard="20KB")
    shard = next(model.glob("model-00002*"))
    shard.unlink()
    refused(extension, model, f"lacks {shard.name}")
    update(model / "model.safetensors.index.json", weight_map={"lm_head.weight": "../other.safetensors"})
    refused(extension, model, "not a safetensors file beside it")


def test_mistyped_arguments_are_explained(tiny, refused):
    extension, model = tiny()
    refused(model, extension, "has no config.json")
    refused(extension, "gemma", "neither a folder nor a Hub id")
    refused(extension, "~no-such-user/model", "neither a folder nor a Hub id")
    refused("~no-such-user/extension", model, "does not exist. Name a folder that `tokstat extend`")
    refused(extension, model, "--pad-to must be from 1", pad_to=0)
    refused(extension, model, "not one of mean", init="average")


def test_a_folder_is_replaced_only_with_force_and_never_when_it_is_an_input(tiny, refused, tmp_path):
    extension, model = tiny()
    export_checkpoint(extension, model, out := tmp_path / "out")
    (out / "notes.txt").touch()
    refused(extension, model, "--force")
    for output in (model, extension, tmp_path):
        refused(extension, model, "destroy the input", output=output, force=True)
    export_checkpoint(extension, model, out, force=True)
    assert (out / "notes.txt").exists()


def test_a_disk_that_is_too_small_is_found_before_the_weights_are_written(tiny, refused, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    refused(*tiny(), "needs .* MB, and the disk has 0 MB free")


def test_a_write_that_fails_midway_gives_one_message_and_leaves_nothing(tiny, tmp_path):
    extension, model = tiny()
    done = subprocess.run(
        [sys.executable, "-m", "tokstat", "export", extension, "--model", model, "-o", tmp_path / "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(f"error: {tmp_path / 'out'}: cannot be written")
    assert list(tmp_path.iterdir()) == [model]


def test_an_interrupted_run_leaves_the_old_folder_as_it_was(tiny, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    extension, model = tiny()
    export_checkpoint(extension, model, out := tmp_path / "out")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    monkeypatch.setattr(export_command, "write_extension_folder", interrupt)
    with pytest.raises(KeyboardInterrupt):
        export_checkpoint(extension, model, out, init="random", force=True)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_a_layer_or_a_classifier_about_as_wide_as_the_vocabulary_is_not_refused(tiny, tensors, tmp_path):
    extension, model = tiny("gpt2", n_embd=198, id2label={label: f"L{label}" for label in range(700)})
    save_file(tensors(model) | {"score.weight": torch.zeros(700, 198)}, model / "model.safetensors")
    export_checkpoint(extension, model, tmp_path / "out")
    assert tensors(tmp_path / "out")["transformer.h.0.attn.c_attn.bias"].shape == (594,)


def test_a_local_path_that_the_model_may_need_is_named(tiny, tmp_path, caplog):
    extension, model = tiny(mm_vision_tower="/home/someone/clip", text_tower="openai/clip")
    export_checkpoint(extension, model, tmp_path / "out")
    assert "keeps a local path in mm_vision_tower, which" in caplog.text


def test_a_token_that_the_user_added_without_a_row_is_refused(tiny, sample, tmp_path):
    from tokenizers import Tokenizer

    from tokstat import extend_tokenizer

    _, model = tiny()
    own = Tokenizer.from_file(str(model / "tokenizer.json"))
    own.add_tokens([f"word{number}" for number in range(601 - own.get_vocab_size())])
    own.save(str(model / "tokenizer.json"))
    extend_tokenizer(model, sample("ukr_Cyrl"), tokens=10, output=tmp_path / "extension")
    with pytest.raises(TokstatError, match=r"uses id 600.*resize_token_embeddings"):
        export_checkpoint(tmp_path / "extension", model, tmp_path / "out")
