"""Only the command line changes the process's settings. The library does not, even for a moment.

Each test runs this file as a script, so that tokstat is imported and called in a new process that is being watched.
"""

import gc
import json
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import traceback
from pathlib import Path


def watch():
    """Return a list that gains an entry for each later change to a setting, with the module that made it."""
    changes = []

    def record(change):
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(2))]
        # What another library does while it is being imported is beyond tokstat's control.
        importing = next(frame.f_globals["__name__"] for frame in frames if frame.f_code.co_name == "<module>")
        if importing == "__main__" or importing.split(".")[0] == "tokstat":
            modules = (frame.f_globals["__name__"] for frame in frames)
            changes.append([change, next(name for name in modules if name not in ("os", "logging", "collections.abc"))])

    def spy(owner, name, label):
        original = getattr(owner, name)

        def recording(*arguments):
            record(f"{label}.{name}")
            return original(*arguments)

        setattr(owner, name, recording)

    for name in ("disable", "enable", "freeze", "set_threshold"):
        spy(gc, name, "gc")
    for name in ("putenv", "unsetenv"):  # os.environ calls these
        spy(os, name, "os")
    spy(signal, "signal", "signal")
    for name in ("addFilter", "removeFilter", "addHandler", "removeHandler", "setLevel"):
        spy(logging.getLogger("tokstat"), name, "logger")
    return changes


def call_the_library(folder):
    import numpy as np
    from safetensors.numpy import save_file

    import tokstat

    model = folder / "model"
    tokstat.train_tokenizer("sample", model, languages=["eng"], vocab_size=400)
    tokstat.compare("ukr", [model], "sample").render()
    tokstat.report("ukr", [model], "sample", output=folder / "report.html")
    tokstat.extend_tokenizer(model, "sample", languages="ukr", tokens=50, output=folder / "extension")
    config = {"model_type": "llama", "vocab_size": 400, "hidden_size": 64, "tie_word_embeddings": True}
    (model / "config.json").write_text(json.dumps(config))
    save_file({"model.embed_tokens.weight": np.ones((400, 64), np.float16)}, model / "model.safetensors")
    tokstat.export_checkpoint(folder / "extension", model, folder / "exported")
    assert multiprocessing.get_start_method(allow_none=True) is None
    assert threading.active_count() == 1


def call_the_command_line(_folder):
    from tokstat.cli import main

    sys.argv = ["tokstat", "extend", "--help"]
    main()


def changes_made_by(function, folder):
    done = subprocess.run([sys.executable, "-P", __file__, function.__name__, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "changes.json").read_text())


def test_importing_and_calling_the_library_changes_no_setting(tmp_path):
    assert changes_made_by(call_the_library, tmp_path) == []


def test_the_command_line_sets_up_its_own_process(tmp_path):
    changes = changes_made_by(call_the_command_line, tmp_path)
    assert {change for change, _ in changes} == {"gc.disable", "gc.set_threshold", "logger.addHandler", "signal.signal"}
    assert {module for _, module in changes} == {"tokstat.cli", "tokstat.cli.process"}


if __name__ == "__main__":
    function, folder, changes = globals()[sys.argv[1]], Path(sys.argv[2]), watch()
    try:
        function(folder)
    finally:
        (folder / "changes.json").write_text(json.dumps(changes))
