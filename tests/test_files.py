import errno
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tokstat import TokstatError
from tokstat.files import MANIFEST, check_file, check_folder, new_folder, write_file


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def run(folder, files, force=True):
    check_folder(folder, force)
    with new_folder(folder, force) as staging:
        write(staging, files)


def contents(folder):
    paths = [path for path in folder.rglob("*") if path.name != MANIFEST]
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths if path.is_file()}


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_run_keeps_the_old_folder_and_leaves_nothing_else(failure, tmp_path):
    run(tmp_path / "out", {"old": "old"})
    with pytest.raises((KeyboardInterrupt, TokstatError)), new_folder(tmp_path / "out", force=True) as staging:
        (staging / "half").write_text("half")
        raise failure
    assert sorted(path.name for path in tmp_path.rglob("*")) == [MANIFEST, "old", "out"]


@pytest.mark.parametrize("failing_move", range(6))
def test_a_failure_while_files_are_swapped_puts_the_old_ones_back(failing_move, tmp_path, monkeypatch):
    run(tmp_path, {"a": "old", "b": "old"})
    rename, moves = Path.rename, iter(range(100))

    def unreliable(source, destination):
        if next(moves) == failing_move:
            raise OSError(errno.EIO, "Input/output error")
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", unreliable)
    with pytest.raises(TokstatError, match="Input/output error"):
        run(tmp_path, {"a": "new", "c": "new"})
    assert contents(tmp_path) == {"a": "old", "b": "old"}
    check_folder(tmp_path, force=True)


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("name", [".git/HEAD", "thesis.tex", "plan.json", "tokenizer.json", MANIFEST])
def test_a_folder_that_tokstat_did_not_write_is_refused_and_force_is_not_advised(name, force, tmp_path):
    write(tmp_path, {name: "mine"})
    with pytest.raises(TokstatError, match="no record of writing") as raised:
        run(tmp_path, {"tokenizer.json": "new"}, force)
    assert "--force" not in str(raised.value)
    assert (tmp_path / name).read_text() == "mine" and len(list(tmp_path.iterdir())) == 1


def test_force_replaces_what_tokstat_wrote_and_keeps_the_rest(tmp_path, caplog):
    run(tmp_path, {"model": "old", "stale": "old", "gone/stale": "old", "shared/stale": "old"})
    mine = {".git/HEAD": "mine", "README.md": "mine", "shared/notes": "mine"}
    write(tmp_path, mine)
    (tmp_path / "model").chmod(0o600)
    with pytest.raises(TokstatError, match="add --force"):
        run(tmp_path, {"model": "new"}, force=False)
    for text in ("new", "newer"):
        run(tmp_path, {"model": text})
        assert contents(tmp_path) == {"model": text, **mine}
    assert not (tmp_path / "gone").exists() and (tmp_path / "model").stat().st_mode & 0o777 == 0o600
    assert ".git, README.md, shared" in caplog.text


def test_a_file_that_the_user_has_changed_is_never_replaced(tmp_path):
    run(tmp_path, {"model.safetensors": "initial"})
    write(tmp_path, {"model.safetensors": "trained"})
    with pytest.raises(TokstatError, match=r"changed since tokstat wrote them \(model.safetensors\)"):
        check_folder(tmp_path, force=True)


@pytest.mark.parametrize("mine", ["template", "templates"])
def test_finished_work_that_would_overwrite_a_users_file_is_kept_beside_it(mine, tmp_path):
    run(tmp_path, {"model": "old"})
    write(tmp_path, {mine: "mine"})
    files = {"model": "new", "template": "new", "templates/tools": "new"}
    with pytest.raises(TokstatError, match="The output is complete") as raised:
        run(tmp_path, files)
    assert contents(Path(str(raised.value).rpartition("put in ")[2].rstrip("."))) == files
    assert (tmp_path / mine).read_text() == "mine" and (tmp_path / "model").read_text() == "old"


def test_the_manifest_reaches_nothing_outside_its_folder(tmp_path):
    out = tmp_path / "out"
    run(out, {"model": "same"})
    write(tmp_path, {"elsewhere/model": "same"})
    (out / "link").symlink_to(tmp_path / "elsewhere")
    document = json.loads((out / MANIFEST).read_text())
    names = ["../elsewhere/model", str(tmp_path / "elsewhere/model"), "link/model"]
    document["xxh3_128"] |= dict.fromkeys(names, document["xxh3_128"]["model"])
    (out / MANIFEST).write_text(json.dumps(document))
    run(out, {"model": "new"})
    assert contents(tmp_path / "elsewhere") == {"model": "same"} and (out / "link").is_symlink()


def test_an_existing_folder_is_filled_in_place_as_a_mount_point_must_be(tmp_path):
    out = tmp_path / "out"
    (out / "lost+found").mkdir(parents=True)
    before = out.stat().st_ino
    check_folder(out, force=False)
    with new_folder(out, force=False) as staging:
        write(staging, {"model": "new"})
        assert list(tmp_path.iterdir()) == [out]
    assert (contents(out), out.stat().st_ino) == ({"model": "new"}, before)


@pytest.mark.parametrize("check", [check_file, lambda path: check_folder(path, force=False)])
def test_a_place_that_cannot_be_written_is_refused_before_the_work(check, tmp_path):
    write(tmp_path, {"file": ""})
    places = [tmp_path / "file" / "out", tmp_path / ("x" * 300)]
    if sys.platform == "linux":
        places.append(Path("/proc/out"))  # not even root can write there
    for place in places:
        with pytest.raises(TokstatError, match="cannot be written"):
            check(place)


def test_a_folder_that_holds_an_input_is_never_replaced(tmp_path):
    write(tmp_path, {"corpus.txt": "text"})
    with pytest.raises(TokstatError, match="would destroy the input"):
        check_folder(tmp_path, True, [tmp_path / "corpus.txt"])


def test_an_input_is_known_under_any_of_its_names(tmp_path):
    write(tmp_path, {"in.txt": "text", "model/config.json": "{}"})
    (tmp_path / "hard.txt").hardlink_to(tmp_path / "in.txt")
    (tmp_path / "soft").symlink_to(tmp_path / "model")
    for output, source in [("hard.txt", "in.txt"), ("model/config.json", "model"), ("soft/config.json", "model")]:
        with pytest.raises(TokstatError, match="would destroy"):
            check_file(tmp_path / output, [tmp_path / source])
    check_file(tmp_path / "model/scores.json", [tmp_path / "model"])


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode(mode, tmp_path):
    write(tmp_path, {"out.json": "old"})
    (tmp_path / "out.json").chmod(mode)
    write_file(tmp_path / "out.json", b"new")
    assert contents(tmp_path) == {"out.json": "new"} and (tmp_path / "out.json").stat().st_mode & 0o777 == mode


WAITS_WHILE_WRITING = """
import sys
from pathlib import Path
from tokstat import cli
from tokstat.files import new_folder

def wait(arguments):
    with new_folder(Path(arguments[0]), force=False) as staging:
        (staging / "model").write_text("waited")
        print("writing", flush=True)
        sys.stdin.read()

cli.run = wait
cli.main()
"""


def start_writing(folder, **options):
    command = [sys.executable, "-c", WAITS_WHILE_WRITING, str(folder)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)
    assert process.stdout.readline() == "writing\n"
    return process


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_leaves_nothing(number, tmp_path):
    with start_writing(tmp_path / "out", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        process.send_signal(number)
        assert process.wait() == 128 + number
    assert not any(tmp_path.iterdir())


def test_under_nohup_a_closed_terminal_does_not_end_the_run(tmp_path):
    with start_writing(tmp_path, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)) as process:
        process.send_signal(signal.SIGHUP)
    assert contents(tmp_path) == {"model": "waited"}


@pytest.mark.parametrize("exists", [False, True])
def test_the_next_run_removes_what_a_killed_run_left_but_not_a_live_runs_work(exists, tmp_path):
    out = tmp_path / "out"
    if exists:
        out.mkdir()
    with start_writing(out) as process:
        check_folder(out, force=False)
        assert len(list(tmp_path.rglob("model"))) == 1
        process.kill()
    run(out, {"model": "new"}, force=False)
    assert contents(tmp_path) == {"out/model": "new"} and not list(tmp_path.rglob("*.part"))
