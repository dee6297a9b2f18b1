import json
import math
import shutil
import subprocess
import sys
from contextlib import nullcontext

import pytest
import torch
from peft import PeftConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer, Trainer, TrainingArguments

from tokstat import TokstatError, export_checkpoint, extend_tokenizer, tune
from tokstat.export import tensors as tensor_files
from tokstat.extend.plan import read_plan

LAYOUTS = [
    ("gemma", {"dtype": "bfloat16"}),
    ("gemma3", {"dtype": "bfloat16", "rows": 620, "shard": "20KB"}),
    ("gemma3", {"tie_word_embeddings": False}),
    ("mistral", {"dtype": "float16", "shard": "20KB"}),
    ("llama", {"shard": "20KB"}),
    ("qwen", {"dtype": "bfloat16", "rows": 768}),
    ("phi", {}),
    ("neox", {}),
    ("gpt2", {}),
    ("bert", {}),
    ("bert", {"tie_word_embeddings": False}),
    ("xlm-r", {"dtype": "float16"}),
]


def raw(tensor):
    return tensor.contiguous().view(torch.uint8)


def matrices(model):
    return model.get_input_embeddings().weight, model.get_output_embeddings().weight


def is_tied(model):
    return matrices(model)[0] is matrices(model)[1]


def blend(rows, slope):
    weights = [math.exp(slope * place) for place in range(len(rows))]
    return sum(weight * row.double() for weight, row in zip(weights, rows, strict=True)) / sum(weights)


def edit(path, change):
    content = json.loads(path.read_bytes())
    change(content)
    path.write_text(json.dumps(content))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that a tiny tensor spans many blocks, as a real one does."""
    monkeypatch.setattr(tensor_files, "BLOCK_BYTES", 1000)


@pytest.mark.parametrize(("family", "settings"), LAYOUTS)
def test_each_layout_loads_with_its_old_bytes_and_a_row_for_each_new_token(
    tiny, tensors, reload, sample, tmp_path, family, settings
):
    extension, model = tiny(family, **settings)
    (row,) = export_checkpoint(extension, model, out := tmp_path / "out").rows
    plan, base, grown = read_plan(extension), reload(model), reload(out)

    before, after = tensors(model), tensors(out)
    assert before.keys() == after.keys()
    for name, tensor in before.items():
        kept = slice(600 if len(tensor) == settings.get("rows", 600) else None)
        assert torch.equal(raw(tensor[kept]), raw(after[name][kept])), name
    assert len(matrices(grown)[0]) == row["rows"] == max(640, settings.get("rows", 0))
    assert is_tied(grown) == is_tied(base) == row["tied"]
    assert row["added_parameters"] == grown.num_parameters() - base.num_parameters()

    slopes = (0, 0, 0) if is_tied(base) else (0.5, -1, -1)
    old, new = ([*matrices(one), one.get_output_embeddings().bias] for one in (base, grown))
    for source, result, slope in zip(old, new, slopes, strict=True):
        if source is not None:
            expected = torch.stack([blend(source[list(token.pieces)], slope) for token in plan.tokens])
            torch.testing.assert_close(result[[token.id for token in plan.tokens]], expected.to(result.dtype))

    tokenizer = AutoTokenizer.from_pretrained(out)
    english, ukrainian = (torch.tensor([tokenizer.encode(sample(code)[20])]) for code in ("eng_Latn", "ukr_Cyrl"))
    torch.testing.assert_close(grown(english).logits[..., :600], base(english).logits[..., :600])
    assert ukrainian.max() >= 600
    assert grown(ukrainian).logits.isfinite().all()


@pytest.mark.parametrize("adapter", ["peft-rows", "peft-lora"])
@pytest.mark.parametrize(("family", "settings"), LAYOUTS)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_peft_configs_train_the_new_rows_of_both_matrices_and_keep_the_tie(
    tiny, reload, tmp_path, family, settings, adapter
):
    export_checkpoint(*tiny(family, **settings), out := tmp_path / "out")
    model = reload(out).float()
    before, tied = [matrix.clone() for matrix in matrices(model)], is_tied(model)
    wrapped = get_peft_model(model, PeftConfig.from_pretrained(out / "extension" / adapter))
    ids = torch.arange(590, 640)[None]
    wrapped(input_ids=ids, labels=ids).loss.backward()
    torch.optim.AdamW([parameter for parameter in wrapped.parameters() if parameter.requires_grad], 0.1).step()
    merged = wrapped.merge_and_unload()
    for old, new in zip(before, matrices(merged), strict=True):
        assert (old != new).any(dim=1).nonzero().flatten().tolist() == list(range(600, 640))
    assert torch.equal(*matrices(merged)) == tied


def test_the_trainer_takes_the_checkpoint(tiny, reload, sample, tmp_path):
    export_checkpoint(*tiny(), out := tmp_path / "out")
    model, ids = reload(out), AutoTokenizer.from_pretrained(out).encode(sample("ukr_Cyrl")[20])
    before = model(torch.tensor([ids]), labels=torch.tensor([ids])).loss
    arguments = TrainingArguments(tmp_path / "run", max_steps=3, learning_rate=0.01, use_cpu=True, save_strategy="no")
    Trainer(model, arguments, train_dataset=[{"input_ids": ids, "labels": ids}]).train()
    assert model(torch.tensor([ids]), labels=torch.tensor([ids])).loss < before


@pytest.mark.parametrize(("pad_to", "rows"), [(1, 640), (7, 644), (128, 640), (256, 768)])
def test_the_matrix_is_rounded_up(tiny, reload, tmp_path, pad_to, rows):
    export_checkpoint(*tiny(), tmp_path / "out", pad_to=pad_to)
    assert reload(tmp_path / "out").config.vocab_size == rows


@pytest.mark.parametrize("family", ["gpt2", "phi"])
def test_padding_rows_never_win_even_where_every_real_logit_is_negative(tiny, reload, tmp_path, family):
    export_checkpoint(*tiny(family), tmp_path / "out", pad_to=512)
    head = reload(tmp_path / "out").get_output_embeddings()
    head.weight.data[:, 0] = torch.where(head.weight[:, 0] == 0, 0, head.weight[:, 0] + 5)
    states = torch.randn(200, 16)
    states[:, 0] = -10
    logits = head(states)
    assert logits[:, :640].max() < 0
    assert logits.argmax(dim=1).max() < 640
    assert logits.softmax(dim=1)[:, 640:].max() <= 1 / 600


def test_replacing_rewrites_only_the_reused_rows(tiny, tensors, tmp_path):
    extension, model = tiny(replace=True, rows=640)
    (row,) = export_checkpoint(extension, model, tmp_path / "out", init="mean").rows
    tokens = read_plan(extension).tokens
    assert (row["added_parameters"], row["replaced_tokens"]) == (0, len(tokens))
    for name in ("model.embed_tokens.weight", "lm_head.weight"):
        expected = tensors(model)[name].clone()
        expected[[token.id for token in tokens]] = torch.stack([expected[[*t.pieces]].mean(0) for t in tokens])
        torch.testing.assert_close(tensors(tmp_path / "out")[name], expected)
    assert json.loads((tmp_path / "out/extension/export.json").read_bytes())["replacing"] is True


def test_random_rows_follow_the_seed_and_the_spread_of_the_old_rows(tiny, tensors, tmp_path):
    extension, model = tiny()
    drawn = []
    for index, seed in enumerate([0, 0, 1]):
        export_checkpoint(extension, model, tmp_path / str(index), init="random", seed=seed)
        drawn.append(tensors(tmp_path / str(index))["model.embed_tokens.weight"][600:])
    assert torch.equal(drawn[0], drawn[1])
    assert not torch.equal(drawn[0], drawn[2])
    assert not torch.equal(drawn[0], tensors(tmp_path / "0")["lm_head.weight"][600:])
    assert (drawn[0].mean(), drawn[0].std(dim=0).mean()) == pytest.approx((0.1, 0.3), abs=0.04)


@pytest.mark.parametrize("init", ["mean", "weighted", "random"])
def test_a_stored_copy_of_a_tied_matrix_stays_a_copy(tiny, tensors, reload, tmp_path, init):
    extension, model = tiny("qwen")
    stored = tensors(model)
    stored["lm_head.weight"] = stored["model.embed_tokens.weight"]
    save_file({name: tensor.clone() for name, tensor in stored.items()}, model / "model.safetensors")
    export_checkpoint(extension, model, tmp_path / "out", init=init)
    assert is_tied(reload(tmp_path / "out"))


def test_the_new_rows_stand_alone_with_their_ids(tiny, tensors, tmp_path):
    extension, model = tiny("phi", dtype="bfloat16")
    export_checkpoint(extension, model, out := tmp_path / "out")
    alone = load_file(out / "extension/new_rows.safetensors")
    ids = alone.pop("ids").tolist()
    assert ids == [token.id for token in read_plan(extension).tokens]
    names = {"input": "model.embed_tokens.weight", "output": "lm_head.weight", "bias": "lm_head.bias"}
    torch.testing.assert_close(alone, {part: tensors(out)[name][ids] for part, name in names.items()}, rtol=0, atol=0)
    assert read_plan(out / "extension") == read_plan(extension)
    record = json.loads((out / "extension/export.json").read_bytes())
    assert (record["version"], record["model"], record["replacing"]) == (1, "model", False)


def test_the_index_counts_the_new_rows(tiny, tensors, reload, tmp_path):
    extension, model = tiny(shard="20KB")
    export_checkpoint(extension, model, out := tmp_path / "out")
    before, after = (json.loads((folder / "model.safetensors.index.json").read_bytes()) for folder in (model, out))
    assert after["weight_map"] == before["weight_map"]
    size = sum(tensor.nbytes for tensor in tensors(out).values())
    assert after["metadata"] == {"total_size": size, "total_parameters": reload(out).num_parameters()}


def test_a_multimodal_config_gets_its_size_even_if_it_left_it_to_a_default(tiny, reload, tmp_path):
    extension, model = tiny("gemma3")
    edit(model / "config.json", lambda config: config["text_config"].pop("vocab_size"))
    export_checkpoint(extension, model, tmp_path / "out")
    assert reload(tmp_path / "out").config.text_config.vocab_size == 640


def test_a_layer_as_wide_as_the_vocabulary_is_left_alone(tiny, reload, tmp_path):
    export_checkpoint(*tiny(intermediate_size=600), tmp_path / "out")
    assert reload(tmp_path / "out").model.layers[0].mlp.up_proj.weight.shape == (600, 16)


def test_templates_and_licences_are_copied_and_stale_files_are_not(tiny, tmp_path):
    extension, model = tiny()
    kept = ["chat_template.jinja", "additional_chat_templates/tool_use.jinja", "preprocessor_config.json", "LICENSE"]
    stale = ["pytorch_model.bin", "consolidated.safetensors", "params.json", "original/tokenizer.model", "vocab.json"]
    for name in kept + stale:
        (model / name).parent.mkdir(exist_ok=True)
        (model / name).write_text(json.dumps({"name": name}))
    export_checkpoint(extension, model, out := tmp_path / "out")
    assert [json.loads((out / name).read_text())["name"] for name in kept] == kept
    assert not any((out / name).exists() for name in stale)


def test_special_tokens_stored_after_the_vocabulary_keep_their_ids_and_rows(tiny, reload, sample, tmp_path):
    _, model = tiny("qwen", rows=610)
    tokenizer = AutoTokenizer.from_pretrained(model)  # as Llama 3 and Qwen store theirs
    tokenizer.add_special_tokens({"eos_token": "<|im_end|>", "pad_token": "<|pad|>"})
    tokenizer.save_pretrained(model)
    extend_tokenizer(model, sample("ukr_Cyrl"), language="ukr", tokens=20, output=tmp_path / "plan")
    export_checkpoint(tmp_path / "plan", model, out := tmp_path / "out")
    grown = AutoTokenizer.from_pretrained(out)
    assert (grown.eos_token_id, grown.pad_token_id, len(grown)) == (600, 601, 622)
    assert torch.equal(matrices(reload(out))[0][:602], matrices(reload(model))[0][:602])


def test_an_export_can_be_extended_and_exported_again(tiny, reload, sample, tmp_path):
    export_checkpoint(*tiny(), first := tmp_path / "first", pad_to=128 + 64)
    extend_tokenizer(first, sample("ell_Grek"), language="ell", tokens=10, output=tmp_path / "greek")
    export_checkpoint(tmp_path / "greek", first, second := tmp_path / "second")
    assert len(AutoTokenizer.from_pretrained(second)) == 650
    assert torch.equal(matrices(reload(first))[0][:640], matrices(reload(second))[0][:640])


def test_the_rows_of_an_untrained_export_train_with_those_exported_onto_it(tiny, sample, tmp_path):
    extension, model = tiny()
    export_checkpoint(extension, model, first := tmp_path / "first")
    extend_tokenizer(first, sample("ukr_Cyrl"), language="ukr", tokens=30, output=(more := tmp_path / "more"))
    export_checkpoint(more, first, second := tmp_path / "second")
    plan, base, ids = read_plan(second / "extension"), AutoTokenizer.from_pretrained(model), list(range(600, 670))
    assert [token.id for token in plan.tokens] == ids
    assert [base.decode(token.pieces) for token in plan.tokens] == [token.text for token in plan.tokens]
    assert PeftConfig.from_pretrained(second / "extension/peft-rows").token_indices == ids

    extend_tokenizer(first, sample("ukr_Cyrl"), language="ukr", tokens=5, replace=True, output=more, force=True)
    with pytest.raises(TokstatError, match="is an untrained export"):
        export_checkpoint(more, first, tmp_path / "third")
    (first / "extension/export.json").unlink()  # as after training
    assert export_checkpoint(more, first, tmp_path / "third").rows[0]["untrained_tokens"] == 5


def test_a_models_own_added_tokens_are_not_counted_as_padding(tiny, tmp_path):
    extension, model = tiny(replace=True, rows=602)
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.add_special_tokens({"eos_token": "<|im_end|>", "pad_token": "<|pad|>"})
    tokenizer.save_pretrained(model)
    assert export_checkpoint(extension, model, tmp_path / "out").rows[0]["padding_rows"] == 640 - 602


def test_the_command_states_the_added_parameters_and_the_need_to_train(cli, tiny, tmp_path):
    extension, model = tiny()
    printed = cli("export", extension, "--model", model, "-o", tmp_path / "out").stdout
    assert "needs training before use" in printed
    assert f"{40 * 16 * 2:,}" in printed


@pytest.mark.parametrize(
    ("family", "changes", "step"),
    [
        ("llama", {}, "tokstat tune"),
        ("gemma3", {}, "tokstat tune"),
        ("gpt2", {}, "tokstat tune"),
        ("bert", {}, "tokstat tune"),
        ("bert", {"architectures": ["BertModel"]}, "its own task"),
        ("llama", {"architectures": ["LlamaForSequenceClassification"]}, "its own task"),
        ("llama", {"model_type": "own", "auto_map": {"AutoConfig": "configuration_own.Own"}}, "code of its own"),
    ],
)
def test_tune_is_named_as_the_next_step_only_where_it_works(tiny, tmp_path, family, changes, step):
    extension, model = tiny(family)
    edit(model / "config.json", lambda config: config.update(changes))
    advice = export_checkpoint(extension, model, out := tmp_path / "out").summary[-1]
    assert step in advice
    with nullcontext() if "tokstat tune" in advice else pytest.raises(TokstatError):
        tune(out, "sample", tmp_path / "tuned", languages="ukr", limit=5, steps=1, length=8)


def test_no_file_holds_a_local_path(tiny, tmp_path):
    extension, model = tiny("gemma3")
    extension = shutil.copytree(extension, tmp_path / "plan")
    edit(extension / "plan.json", lambda plan: plan["base"].update(name=str(model)))
    edit(model / "config.json", lambda config: config["text_config"].update(_name_or_path=str(tmp_path / "text")))
    edit(model / "tokenizer_config.json", lambda config: config.update(name_or_path=str(model), mask_token="/"))
    export_checkpoint(extension, model, out := tmp_path / "out")
    assert not [path for path in out.rglob("*") if path.is_file() and bytes(tmp_path.parent) in path.read_bytes()]
    assert json.loads((out / "tokenizer_config.json").read_bytes())["mask_token"] == "/"


def test_exporting_imports_no_torch(tiny, tmp_path):
    script = "import sys, tokstat; tokstat.export_checkpoint(*sys.argv[1:]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, *tiny(dtype="bfloat16"), tmp_path / "out"], check=True)
