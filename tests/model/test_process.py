"""`tune` and `evaluate` leave the caller's process as they found it."""

import logging
import os
import random
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
import transformers
from accelerate import Accelerator
from accelerate.state import AcceleratorState

import tokstat
from tokstat import TokstatError


def settings():
    return {
        "verbosity": transformers.logging.get_verbosity(),
        "bar is hidden": transformers.logging.tqdm(leave=False).disable,
        "environment": dict(os.environ),
        "warnings": list(warnings.filters),
        "root logger": (logging.root.level, list(logging.root.handlers)),
        "random": random.getstate(),
        "numpy": [np.asarray(part).tolist() for part in np.random.get_state()],
        "torch": torch.get_rng_state().tolist(),
        "threads": torch.get_num_threads(),
        "gradients": torch.is_grad_enabled(),
    }


def tune(folder, output, **options):
    return tokstat.tune(folder, "sample", output, languages="ukr", limit=10, steps=1, length=16, **options)


def test_tune_and_evaluate_restore_the_settings_also_after_an_error(exported, tiny, tmp_path):
    folder, masked = exported("tied"), tiny("masked")
    before = settings()
    tune(folder, tmp_path / "out", train="lora")
    assert settings() == before
    tokstat.evaluate(folder, "sample", "eng", limit=2)
    assert settings() == before
    with pytest.raises(TokstatError, match="no new rows to train"):
        tune(masked, tmp_path / "other")
    assert settings() == before


def test_the_callers_own_accelerator_is_unchanged(exported, tmp_path):
    AcceleratorState._reset_state(reset_partial_state=True)  # other tests run a Trainer of their own
    tune(exported("tied"), tmp_path / "before")
    try:
        accelerator = Accelerator(cpu=True, mixed_precision="bf16")  # refused if tune left its own state behind
        tune(exported("tied"), tmp_path / "after")
        assert accelerator.mixed_precision == "bf16"
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)


@pytest.mark.slow
def test_the_libraries_that_tune_imports_leave_no_variables_or_filters(exported, tmp_path):
    script = """
import os, sys, warnings
from tokstat import evaluate, tune
before = dict(os.environ), list(warnings.filters)
assert "torch" not in sys.modules
tune(sys.argv[1], "sample", sys.argv[2], languages="ukr", limit=10, steps=1, length=16, train="lora")
evaluate(sys.argv[2], {"eng": ["Yes."], "ukr": ["Так."]}, translate="eng:ukr", parallel=True, shots=0)
assert dict(os.environ) == before[0], os.environ.items() ^ before[0].items()
assert warnings.filters == before[1], set(warnings.filters) ^ set(before[1])
"""
    command = [sys.executable, "-c", script, exported("tied"), tmp_path / "out"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("TORCH", "KMP"))}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
