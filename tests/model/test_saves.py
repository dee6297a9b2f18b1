"""What tune does to the disk: its progress, its lock, and the files of its output."""

import json
import os
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import transformers

import tokstat
from tokstat import TokstatError
from tokstat.model import training
from tokstat.model.saves import Saves


def tune(folder, output, **options):
    settings = {"languages": "ukr", "limit": 10, "steps": 7, "save_every": 2, "length": 16, "batch_size": 2}
    return tokstat.tune(folder, "sample", output, **settings | options)


@contextmanager
def after_save(step, act):
    """Call `act` once the save of that step is in place."""
    keep = Saves.keep

    def keep_and_act(self, saved):
        keep(self, saved)
        if saved == step:
            act()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Saves, "keep", keep_and_act)
        yield


def interrupted(folder, output, step=4, **options):
    with after_save(step, sys.exit), pytest.raises(SystemExit):
        tune(folder, output, **options)
    return output.with_name(f"{output.name}.partial")


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(training, "run_trainer", lambda *_: pytest.fail("it trained before the refusal"))


@pytest.mark.parametrize("force", [False, True])
def test_a_second_run_with_the_same_output_is_refused_and_the_first_goes_on(force, exported, tmp_path):
    def second():
        before = files(tmp_path)
        with pytest.raises(TokstatError, match="another `tokstat tune` is writing there"):
            tune(exported("tied"), tmp_path / "link", force=force, seed=1)
        assert files(tmp_path) == before
        refused.append(True)

    (tmp_path / "link").symlink_to("out")
    refused = []
    with after_save(2, second):
        tune(exported("tied"), tmp_path / "out")
    assert refused and sorted(path.name for path in tmp_path.iterdir()) == ["link", "out"]


def test_the_lock_dies_with_its_process(exported, tmp_path):
    script = (
        "import pathlib, sys; from tokstat.model.saves import Saves; out = pathlib.Path(sys.argv[1])\n"
        "with Saves.beside(out).locked(out): print(flush=True); input()"
    )
    command = [sys.executable, "-c", script, tmp_path / "out"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(TokstatError, match="another `tokstat tune`"):
            tune(exported("tied"), tmp_path / "out")
        holder.kill()
    tune(exported("tied"), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("options", [{}, {"force": True}, {"force": True, "seed": 1}])
def test_a_users_files_among_the_progress_are_never_deleted(options, exported, tmp_path, caplog):
    state = interrupted(exported("tied"), tmp_path / "out")
    before = files(state)
    for name in ("checkpoint-best", "checkpoint-1", "checkpoint-4-copy"):
        shutil.copytree(state / "checkpoint-4", state / name)
    for name in ("notes.txt", "config.json", "checkpoint-2/notes.txt", "checkpoint-4/scores.json"):
        (state / name).write_text("mine")
    theirs = {name: content for name, content in files(state).items() if name not in before}
    tune(exported("tied"), tmp_path / "out", **options)
    assert files(state) == theirs
    assert "holds files that tune did not write" in caplog.text
    assert ("resuming from step 4" in caplog.text) == ("seed" not in options)


@pytest.mark.parametrize("names", [["tune.json"], ["checkpoint-2/trainer_state.json", "checkpoint-2/optimizer.pt"]])
def test_a_folder_that_no_run_began_is_left_alone(names, exported, tmp_path, no_training):
    for name in names:
        (path := tmp_path / "out.partial" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text('{"global_step": 2}')
    before = files(tmp_path)
    with pytest.raises(TokstatError, match="is in the way"):
        tune(exported("tied"), tmp_path / "out", force=True)
    assert files(tmp_path) == before


def test_force_replaces_the_checkpoint_and_keeps_a_users_file_in_it(exported, tmp_path):
    tune(exported("tied"), out := tmp_path / "out")
    (out / "notes.md").write_text("mine")
    before = files(out)
    tune(exported("tied"), out, force=True, seed=1)
    assert {name for name in before if files(out)[name] != before[name]} >= {"model.safetensors", "tune.json"}
    assert (out / "notes.md").read_text() == "mine"


def test_a_users_own_readme_is_found_before_training(exported, tmp_path, caplog):
    tokstat.train_tokenizer("sample", out := tmp_path / "out", languages=["eng"], vocab_size=300)
    (out / "README.md").write_text("mine")
    with pytest.raises(TokstatError, match=r"holds README\.md, which tokstat did not write"):
        tune(exported("tied"), out, force=True)
    assert "step 0" not in caplog.text and (out / "README.md").read_text() == "mine"


def test_an_empty_output_folder_is_filled_and_not_replaced(exported, tmp_path):
    (out := tmp_path / "out").mkdir()  # a mount point cannot be renamed
    before = out.stat().st_ino
    tune(exported("tied"), out)
    assert out.stat().st_ino == before and (out / "model.safetensors").is_file()


def test_a_parent_that_cannot_be_written_is_refused_at_the_start(exported, tmp_path, no_training, monkeypatch):
    def mkdir(path, *given):  # permissions do not bind root
        if os.path.dirname(path) == str(tmp_path):  # noqa: PTH120
            raise PermissionError(13, "Permission denied")
        make(path, *given)

    folder, make = exported("tied"), os.mkdir
    (tmp_path / "out").mkdir()
    monkeypatch.setattr(os, "mkdir", mkdir)
    with pytest.raises(TokstatError, match=r"out\.partial cannot be written: Permission denied.* -o .*out.model"):
        tune(folder, tmp_path / "out")


def test_a_disk_too_small_for_the_result_is_refused_at_the_start(exported, tmp_path, no_training, monkeypatch):
    folder = exported("tied")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(TokstatError, match="the disk has 0 MB free"):
        tune(folder, tmp_path / "out")
    assert not list(tmp_path.iterdir())


@contextmanager
def disk_full_after(step, size):
    """From that save on, no file may grow past `size` bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with after_save(step, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


# safetensors fails on the first file of a save, and torch on a later and larger one.
@pytest.mark.parametrize(("step", "size"), [(2, 1000), (2, 5000), (6, 20_000)])
@pytest.mark.parametrize("random", [False, True])
def test_a_full_disk_is_one_message_and_the_run_resumes(step, size, random, exported, tmp_path, capsys):
    folder = exported("tied")
    options = {"from_config": folder} if random else {}
    message = f"cannot be (saved|written).* resumes from step {step}"
    with pytest.raises(TokstatError, match=message), disk_full_after(step, size):
        tune(folder, tmp_path / "out", **options)
    assert not list(tmp_path.rglob(".*"))
    for name in ("out", "unbroken"):
        tune(folder, tmp_path / name, **options)
    assert files(tmp_path / "out")["model.safetensors"] == files(tmp_path / "unbroken")["model.safetensors"]


def test_a_saved_run_has_the_keys_of_format_version_1(exported, tmp_path):
    saved = interrupted(exported("tied"), tmp_path / "out", held_out_segments=3, replay=0)
    run = json.loads((saved / "tune.json").read_bytes())
    assert " ".join(run) == (
        "tokstat format_version model teachers corpus_hash train alpha temperature steps batch_size accumulate length "
        "row_rate learning_rate lora_rank held_out seed processes"
    )
    assert run["held_out"] == 3


def test_a_run_resumes_only_with_the_same_held_out_text(exported, sample, tmp_path, caplog):
    folder, out, lines = exported("tied"), tmp_path / "out", sample("eng_Latn")
    interrupted(folder, out, held_out={"eng": lines[:2]})
    for other in ({"eng": lines[2:4]}, None):
        with pytest.raises(TokstatError, match=r"interrupted run that differs in .*held_out_hash"):
            tune(folder, out, held_out=other)
    rows = tune(folder, out, held_out={"eng": lines[:2]}).rows
    assert "resuming from step 4" in caplog.text
    assert [(row["step"], row["language"]) for row in rows] == [(step, "eng_Latn") for step in (0, 2, 4, 6, 7)]


def test_a_save_that_was_being_removed_is_removed_by_the_next_run(exported, tmp_path, monkeypatch):
    def unlink_or_stop(path, **options):
        return sys.exit() if path.name == "optimizer.pt" else unlink(path, **options)

    folder, unlink = exported("tied"), Path.unlink
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "unlink", unlink_or_stop)
        tune(folder, tmp_path / "out")
    assert (tmp_path / "out.partial/checkpoint-2/optimizer.pt").exists()
    tune(folder, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_damaged_save_is_named(exported, tmp_path):
    state = interrupted(exported("tied"), tmp_path / "out")
    (state / "checkpoint-4/optimizer.pt").write_bytes(b"PK")
    with pytest.raises(TokstatError, match="checkpoint-4 cannot be resumed from"):
        tune(exported("tied"), tmp_path / "out")


@pytest.mark.parametrize("train", ["rows", "lora", "all"])
def test_a_generation_config_that_transformers_would_not_save_is_copied(train, exported, tmp_path):
    folder = shutil.copytree(exported("tied"), tmp_path / "model")
    (folder / "generation_config.json").write_text(content := '{"temperature": 0.7, "top_p": 0.9}')
    tune(folder, tmp_path / "out", train=train, steps=1)
    assert (tmp_path / "out/generation_config.json").read_text() == content
    transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "out")


@pytest.mark.parametrize("options", [{}, {"train": "lora"}, {"from_config": True}])
def test_the_output_holds_no_local_path(options, exported, tiny, tmp_path):
    folder = shutil.copytree(exported("tied"), tmp_path / "model")
    for name, change in [
        ("config.json", lambda config: config.update(_name_or_path=str(tmp_path / "base"))),
        ("tokenizer_config.json", lambda config: config.update(special_tokens_map_file=str(tmp_path / "map.json"))),
        ("extension/plan.json", lambda plan: plan["base"].update(name=f"..{tmp_path}/base")),
    ]:
        change(content := json.loads((folder / name).read_bytes()))
        (folder / name).write_text(json.dumps(content))
    options = {"from_config": folder} if "from_config" in options else options
    tune(folder, tmp_path / "out", steps=1, teachers=tiny("tied"), **options)
    assert not [name for name, content in files(tmp_path / "out").items() if bytes(tmp_path.parent) in content]


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [("pieces", [50, 51], "pieces of token 400 do not spell"), ("piece", "xy", "token 400")],
)
def test_a_plan_that_does_not_describe_the_tokens_is_refused(field, value, message, exported, tmp_path, no_training):
    path = shutil.copytree(exported("tied"), tmp_path / "model") / "extension/plan.json"
    plan = json.loads(path.read_bytes())
    plan["tokens"][0][field] = value
    path.write_text(json.dumps(plan))
    with pytest.raises(TokstatError, match=message):
        tune(tmp_path / "model", tmp_path / "out")
