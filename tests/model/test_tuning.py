import json
import os
import shutil
import socket
import subprocess
import sys
import time

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

import tokstat
from tokstat import TokstatError
from tokstat.corpus import Reading, open_corpus
from tokstat.model.checkpoints import open_checkpoint
from tokstat.model.student import NewRows
from tokstat.model.training import orthogonalize
from tokstat.model.training_text import read_training_text

NEW = list(range(400, 430))


def tune(folder, output, **options):
    return tokstat.tune(folder, "sample", output, **{"languages": "ukr", "steps": 12, "length": 32} | options)


def weights(folder):
    return load_file(folder / "model.safetensors")


def changed_rows(before, after):
    """By tensor, the rows in which any byte differs."""
    old, new = weights(before), weights(after)
    assert {name: (t.shape, t.dtype) for name, t in old.items()} == {
        name: (t.shape, t.dtype) for name, t in new.items()
    }
    differs = {name: old[name].view(torch.uint8) != new[name].view(torch.uint8) for name in old}
    return {name: found.nonzero()[:, 0].unique().tolist() for name, found in differs.items() if found.any()}


@pytest.mark.parametrize("name", ["tied", "untied"])
def test_only_the_new_rows_change_and_held_out_text_gets_cheaper(name, exported, direct, tmp_path):
    result = tune(exported(name), tmp_path / "out", save_every=6)
    matrices = ["model.embed_tokens.weight"] if name == "tied" else ["model.embed_tokens.weight", "lm_head.weight"]
    assert changed_rows(exported(name), tmp_path / "out") == dict.fromkeys(matrices, NEW)
    assert [row["step"] for row in result.rows] == [0, 6, 12]
    assert result.rows[-1]["bits_per_byte"] < result.rows[0]["bits_per_byte"]
    assert result.details["trained_parameters"] == 30 * 32 * len(matrices)
    model, encode = direct(tmp_path / "out")
    assert (model.lm_head.weight is model.model.embed_tokens.weight) == (name == "tied")
    assert encode("і на") == direct(exported(name))[1]("і на")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("train", ["rows", "lora", "all"])
def test_the_last_figure_is_that_of_the_written_checkpoint(train, exported, tmp_path):
    result = tune(exported("tied"), tmp_path / "out", train=train, learning_rate=None if train == "rows" else 3e-3)
    corpus = open_corpus("sample", ["ukr"])
    (held,) = read_training_text(corpus, open_checkpoint(exported("tied")), 32, 50).held_out
    (row,) = tokstat.evaluate(tmp_path / "out", {"ukr": held.texts}).rows
    assert row["bits_per_byte"] == pytest.approx(result.rows[-1]["bits_per_byte"], rel=1e-6)
    changed = changed_rows(exported("tied"), tmp_path / "out")
    assert ("model.layers.0.mlp.up_proj.weight" in changed) == (train != "rows")
    assert (changed["model.embed_tokens.weight"] == NEW) == (train != "all")


def test_lora_trains_both_untied_matrices_and_gpt2s_layers(exported, tmp_path):
    tune(exported("untied"), tmp_path / "untied", train="lora")
    changed = changed_rows(exported("untied"), tmp_path / "untied")
    assert changed["lm_head.weight"] == changed["model.embed_tokens.weight"] == NEW
    tune(exported("gpt2"), tmp_path / "gpt2", train="lora")
    assert "transformer.h.0.attn.c_attn.weight" in changed_rows(exported("gpt2"), tmp_path / "gpt2")


@pytest.mark.parametrize("name", ["tied", "untied", "gemma", "gpt2"])
def test_rows_act_in_training_as_they_do_once_merged(name, exported, direct):
    model, ids = direct(exported(name))[0], torch.tensor([[0, 7, 400, 429, 9]])
    before, rows = model(ids).logits, NewRows(model, NEW)
    for change in rows.changes:
        torch.nn.init.normal_(change, std=0.1)
    hooked = model(ids).logits
    rows.merge()
    assert torch.allclose(model(ids).logits, hooked, atol=1e-4) and not torch.allclose(before, hooked, atol=1e-2)


@given(st.integers(2, 12), st.booleans(), st.integers(0, 99))
def test_an_orthogonalized_step_has_singular_values_near_one(width, wide, seed):
    matrix = torch.randn(40, width, generator=torch.Generator().manual_seed(seed))
    values = torch.linalg.svdvals(orthogonalize(matrix.T if wide else matrix))
    assert values.min() > 0.6 and values.max() < 1.25


def test_held_out_segments_and_their_repeats_are_not_trained_on(tiny, sample):
    student, lines = open_checkpoint(tiny("tied")), sample("eng_Latn")
    text = read_training_text(open_corpus({"eng": lines * 2}, None, Reading(seed=3)), student, 32, 5)
    kept = [line for line in lines * 2 if line not in text.held_out[0].texts]
    assert len(kept) == 2 * (64 - 5)
    assert text.stream.tolist() == [id for ids in student.tokenizer.ids(kept).tolist() for id in [*ids, 2, 0]]
    assert text[len(text) - 1]["ids"].tolist() == [0, *text.stream[-32:]]


def test_the_base_and_a_tuned_export_teach_together(tiny, exported, tmp_path):
    tune(exported("tied"), tmp_path / "alone", teachers=tiny("tied"))
    result = tune(exported("tied"), tmp_path / "taught", teachers=[tiny("tied"), tmp_path / "alone"])
    assert changed_rows(tmp_path / "alone", tmp_path / "taught") == {"model.embed_tokens.weight": NEW}
    assert result.rows[-1]["bits_per_byte"] < result.rows[0]["bits_per_byte"]


def test_a_smaller_student_starts_from_a_config_and_nears_its_teacher(tiny, direct, sample, tmp_path):
    (tmp_path / "small.json").write_text('{"num_hidden_layers": 1}')
    options = {"from_config": tmp_path / "small.json", "teachers": tiny("untied"), "alpha": 0, "seed": 1}
    teacher, encode = direct(tiny("untied"))
    ids, gaps = torch.tensor([[0, *encode(sample("ukr_Cyrl")[0])[:30]]]), []
    for steps in (1, 25):
        tune(tiny("untied"), tmp_path / str(steps), steps=steps, learning_rate=0.01, **options)
        student = direct(tmp_path / str(steps))[0]
        found, wanted = (model(ids).logits[0].log_softmax(-1) for model in (student, teacher))
        gaps.append(torch.kl_div(found, wanted, log_target=True).sum())
    assert len(student.model.layers) == 1 and gaps[1] < 0.7 * gaps[0]


def command(folder, output, *more):
    return [
        "-m",
        "tokstat",
        "tune",
        *map(str, [folder, "-c", "sample", "-l", "ukr", "--length", 32, "-o", output, *more]),
    ]


ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "1"}


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(exported, tmp_path, caplog):
    folder, state = exported("untied"), tmp_path / "out.partial"
    arguments = command(folder, tmp_path / "out", "--steps", 90, "--save-every", 10, "--train", "lora")
    with subprocess.Popen([sys.executable, *arguments], env=ENVIRONMENT) as process:
        while not (state / "checkpoint-30/trainer_state.json").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert state.exists() and not (tmp_path / "out").exists()
    (state / "checkpoint-80").mkdir(exist_ok=True)
    (state / "checkpoint-80/trainer_state.json").write_text('{"global')  # as if killed while saving

    options = {"steps": 90, "save_every": 10, "train": "lora"}
    with pytest.raises(TokstatError, match="interrupted run that differs in row_rate"):
        tune(folder, tmp_path / "out", row_rate=0.5, **options)
    resumed = tune(folder, tmp_path / "out", **options)
    unbroken = tune(folder, tmp_path / "unbroken", **options)
    assert not changed_rows(tmp_path / "out", tmp_path / "unbroken") and not state.exists()
    assert resumed.rows == unbroken.rows
    assert caplog.text.count("step 10 of 90: held-out") == 1


@pytest.mark.slow
def test_two_processes_under_accelerate_train_as_one_with_their_whole_batch(exported, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2", "--num_machines", "1"]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", port]
    arguments = command(
        exported("untied"), tmp_path / "two", "--steps", 6, "--batch-size", 2, "--save-every", 3, "-f", "json"
    )
    done = subprocess.run(
        [sys.executable, *launch, *arguments],
        env=ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]},
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["signature"]["processes"] == 2
    assert done.stderr.count("step 3 of 6: held-out") == 1
    tune(exported("untied"), tmp_path / "one", steps=6, batch_size=4)
    one, two = weights(tmp_path / "one"), weights(tmp_path / "two")
    assert all(torch.allclose(one[name], two[name], atol=1e-5) for name in one)


def test_bad_input_is_refused_and_leaves_nothing(tiny, exported, tmp_path):
    (config := tmp_path / "config.json").write_text('{"num_key_value_heads": 3}')
    cases = [
        (exported("tied"), {"teachers": tiny("tied", 300)}, "does not have the vocabulary .* nor that of its base"),
        (tiny("tied"), {"teachers": exported("tied"), "train": "all"}, "does not have the vocabulary"),
        (exported("tied"), {"teachers": tiny("masked")}, "a teacher needs a causal one"),
        (exported("masked"), {"teachers": tiny("masked")}, "learning from a teacher needs a causal one"),
        (exported("masked"), {"base": tiny("masked")}, "--base needs a causal one"),
        (exported("tied"), {"base": tmp_path / "nothing"}, "neither a folder nor a Hub id"),
        (exported("tied"), {"replay": -1}, "--replay must be 0 or more"),
        (tiny("tied"), {}, "no new rows to train"),
        (exported("tied"), {"alpha": 2}, "--alpha must be"),
        (exported("tied"), {"temperature": 0}, "--temperature must be above 0"),
        (exported("tied"), {"learning_rate": 0.1}, "set --row-rate"),
        (exported("tied"), {"limit": 1}, "nothing to train on"),
        (tiny("tied"), {"from_config": config, "train": "lora"}, "all of them must train"),
        (tiny("tied"), {"from_config": config}, "cannot (build and run|read the config)"),
    ]
    for folder, options, message in cases:
        with pytest.raises(TokstatError, match=message):
            tune(folder, tmp_path / "out", **options)
    assert list(tmp_path.iterdir()) == [config]


def test_no_folder_is_overwritten_unasked(exported, tmp_path):
    folder = shutil.copytree(exported("tied"), tmp_path / "out.partial")
    (folder / "tune.json").write_text("{}")  # as in a checkpoint that tune wrote
    for source, output, force, message in [
        (exported("tied"), folder, False, "exists"),
        (folder, folder, True, "would destroy the input"),
        (folder, tmp_path / "out", True, "would destroy the input"),
        (exported("tied"), tmp_path / "out", True, "is in the way"),
    ]:
        with pytest.raises(TokstatError, match=message):
            tune(source, output, force=force)
    assert not changed_rows(exported("tied"), folder)


def test_a_causal_model_with_a_wordpiece_tokenizer_trains_its_own_plan_and_no_other(tiny, sample, tmp_path):
    base = tmp_path / "base"
    tokstat.train_tokenizer(sample("eng_Latn") + sample("ukr_Cyrl")[:20], base, algorithm="wordpiece", vocab_size=400)
    for name in ("config.json", "model.safetensors"):
        shutil.copy(tiny("untied") / name, base)
    tokstat.extend_tokenizer(base, {"ukr": sample("ukr_Cyrl")}, tokens=30, output=tmp_path / "extension")
    tokstat.export_checkpoint(tmp_path / "extension", base, tmp_path / "model")
    plan = tmp_path / "model/extension/plan.json"
    stored = json.loads(plan.read_bytes())
    assert any(token["piece"].startswith("##") for token in stored["tokens"])
    assert tune(tmp_path / "model", tmp_path / "out", steps=1).details["trained_parameters"] == 2 * 30 * 32
    first, second = stored["tokens"][:2]
    first["id"], second["id"] = second["id"], first["id"]
    plan.write_text(json.dumps(stored))
    with pytest.raises(TokstatError, match="is not the plan of"):
        tune(tmp_path / "model", tmp_path / "other", steps=1)


def test_a_single_step_trains(exported, tmp_path):
    tokstat.tune(exported("tied"), "sample", tmp_path / "out", languages="ukr", limit=10, steps=1, length=16)
    before, after = (load_file(folder / "model.safetensors") for folder in (exported("tied"), tmp_path / "out"))
    assert any(not torch.equal(before[name], after[name]) for name in before)
