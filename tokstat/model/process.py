"""Using torch and transformers without leaving the caller's process changed."""

import os
import random
import warnings
from collections.abc import Iterator, MutableMapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from tokstat.errors import TokstatError


@contextmanager
def restoring(mapping: MutableMapping[str, Any]) -> Iterator[None]:
    """Undo, on exit, every change that was made to the mapping."""
    before = dict(mapping)
    try:
        yield
    finally:
        for key in mapping.keys() - before.keys():
            del mapping[key]
        mapping.update({key: value for key, value in before.items() if key not in mapping or mapping[key] != value})


@contextmanager
def running_models() -> Iterator[None]:
    """Silence transformers inside the block, and restore the process's settings after it.

    transformers' warnings and progress bars are hidden because tokstat makes the checks that matter itself. Downloads
    keep their bars. Trainer seeds the global random generators, and merely importing these libraries sets environment
    variables and warnings filters, so import them inside the block.
    """
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        stack.enter_context(restoring(os.environ))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())

        import torch
        import transformers

        gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
        stack.enter_context(torch.random.fork_rng(devices=range(gpus)))
        logging: Any = transformers.logging
        stack.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        previous_hook = logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
        stack.callback(logging.set_tqdm_hook, previous_hook)
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise TokstatError(
                "the GPU is out of memory. Lower --batch-size. In tune, also try --gradient-checkpointing or a lower "
                "--length, and in evaluate a lower --context."
            ) from error
