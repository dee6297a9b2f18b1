"""Measure the peak memory of one `tune` step with 330,000 ids, in a model whose body is small beside its head.

TOKSTAT_TEST_DATA=... python benchmarks/tune_memory.py [LENGTH [OPTION...]]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import transformers
from timing import public_data, run_tokstat

IDS, WIDTH, LAYERS = 330_000, 256, 12
LENGTH, OPTIONS = sys.argv[1] if sys.argv[1:] else 2048, sys.argv[2:]
TEXT = ("--corpus", public_data() / "text" / "ukr.txt", "--lang", "ukr", "--limit", 500)

with TemporaryDirectory() as temporary:
    base, plan, exported, tuned = (Path(temporary, name) for name in ("base", "plan", "exported", "tuned"))
    run_tokstat("train", *TEXT, "--vocab-size", 1000, "-o", base)  # the matrix is padded far past the tokenizer
    sizes = {
        "hidden_size": WIDTH,
        "intermediate_size": 4 * WIDTH,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 4,
    }
    ids = {"vocab_size": IDS, "bos_token_id": 0, "eos_token_id": 1}
    config = transformers.LlamaConfig(**sizes, **ids, max_position_embeddings=32_768, tie_word_embeddings=True)
    transformers.LlamaForCausalLM(config).save_pretrained(base)
    run_tokstat("extend", "--base", base, *TEXT, "--tokens", 200, "-o", plan)
    run_tokstat("export", plan, "--model", base, "-o", exported)
    step = ("--steps", 1, "--batch-size", 1, "--length", LENGTH, "--held-out-segments", 1)
    done = run_tokstat("tune", exported, *TEXT, *step, *OPTIONS, "-o", tuned)
    print(f"{LENGTH} tokens {' '.join(OPTIONS)}: {done.cost}")
