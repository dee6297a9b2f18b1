"""Translating with an encoder-decoder of NLLB's kind, in which a token names each side's language."""

from collections.abc import Sequence

import torch
from transformers import GenerationConfig

from tokstat.errors import TokstatError
from tokstat.model.checkpoints import Checkpoint
from tokstat.model.inference import Model
from tokstat.progress import progress

_OTHERWISE = "Translate with it elsewhere, and score the output with --hypotheses."


def encode_sources(checkpoint: Checkpoint, source: str, target: str, texts: Sequence[str]) -> list[list[int]]:
    """Return each text's ids with its language's token. Refuse a model that lacks either language."""
    tokenizer = checkpoint.auto_tokenizer
    if not hasattr(tokenizer, "src_lang"):
        raise TokstatError(
            f"{checkpoint.name} is an encoder-decoder without language tokens. Only NLLB's kind is supported. "
            + _OTHERWISE
        )
    if missing := [language for language in (source, target) if language not in tokenizer.get_added_vocab()]:
        raise TokstatError(f"{checkpoint.name} has no token {missing[0]}, as NLLB names that language. {_OTHERWISE}")
    tokenizer.src_lang = source
    framed = tokenizer(tokenizer.unk_token)["input_ids"]
    middle = framed.index(tokenizer.unk_token_id)
    return [[*framed[:middle], *ids, *framed[middle + 1 :]] for ids in checkpoint.tokenizer.ids(texts).tolist()]


@torch.no_grad()
def translate(model: Model, sources: Sequence[list[int]], target: str, limits: Sequence[int]) -> list[str]:
    """Decode greedily after the target language's token, up to the end of the text or each line's limit in tokens."""
    network, tokenizer = model.network, model.checkpoint.auto_tokenizer
    # A checkpoint's own beams and penalties would make the models incomparable.
    network.generation_config = GenerationConfig(  # type: ignore[no-untyped-call]
        decoder_start_token_id=network.config.decoder_start_token_id,
        forced_bos_token_id=tokenizer.convert_tokens_to_ids(target),
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    lines = [""] * len(sources)
    with progress(f"{model.checkpoint.name}, translating", len(sources), " lines") as advance:
        for indexes in model.batches(list(map(len, sources)), 2):
            inputs = tokenizer.pad({"input_ids": [sources[index] for index in indexes]}, return_tensors="pt")
            longest = max(limits[index] for index in indexes)
            generated = network.generate(**inputs.to(network.device), max_new_tokens=longest + 1)
            for index, ids in zip(indexes, generated[:, 2:].tolist(), strict=True):
                lines[index] = tokenizer.decode(ids[: limits[index]], skip_special_tokens=True).strip()
            advance(len(indexes))
    return lines
