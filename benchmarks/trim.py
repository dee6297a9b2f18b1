"""Trim two encoders to their languages: sizes, fertility on held-out text, and whether the outputs stay equal.

TOKSTAT_TEST_DATA=... python benchmarks/trim.py
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from timing import public_data, run_tokstat
from transformers import AutoModel, AutoTokenizer

DATA = public_data()
CASES = [
    ("FacebookAI/xlm-roberta-base", ["ukr", "eng"], []),
    ("FacebookAI/xlm-roberta-base", ["ukr", "eng"], ["--tokens", 24_000]),
    ("intfloat/e5-small-v2", ["eng"], []),
]
LINES_RUN = 50


@torch.no_grad()
def compare(base, trimmed, lines):
    """Count the lines that AutoTokenizer cuts differently, and of an even spread those whose hidden states differ."""
    tokenizers = [AutoTokenizer.from_pretrained(name) for name in (base, trimmed)]
    cut = sum(tokenizers[0].tokenize(line) != tokenizers[1].tokenize(line) for line in lines)
    models, states = [AutoModel.from_pretrained(name) for name in (base, trimmed)], 0
    for line in (spread := lines[:: len(lines) // LINES_RUN][:LINES_RUN]):
        inputs = (tokenizer(line, truncation=True, return_tensors="pt") for tokenizer in tokenizers)
        old, new = (model(**given).last_hidden_state for model, given in zip(models, inputs, strict=True))
        states += not old.equal(new)
    sizes = " to ".join(f"{model.num_parameters() / 1e6:.1f}M" for model in models)
    return f"{sizes} parameters; {cut} of {len(lines):,} lines cut differently; {states} of {len(spread)} states differ"


for model, languages, options in CASES:
    paths = [DATA / "text" / f"{language}.txt" for language in languages]
    with TemporaryDirectory() as folder:
        small, exported = Path(folder, "small"), Path(folder, "model")
        corpora = [word for path in paths for word in ("--corpus", f"{path.stem}={path}")]
        done = run_tokstat("trim", "--base", model, *corpora, "--held-out", "ntrex", *options, "-o", small)
        found = done.json()
        run_tokstat("export", small, "--model", model, "-o", exported)
        print(f"{model} {options}: {found['base_vocab_size']:,} to {found['vocab_size']:,} tokens ({done.cost})")
        size = (exported / "model.safetensors").stat().st_size
        print(f"  {found['parameters_saved']:,} parameters saved; the weights take {size / 1e6:,.0f} MB")
        for row in found["results"]:
            print(f"  {row['language']} on NTREX: {row['base_tokens_per_word']:.3f} to {row['tokens_per_word']:.3f}")
        if not options:
            print(
                " ", compare(model, exported, [line for path in paths for line in path.read_text("utf-8").splitlines()])
            )
