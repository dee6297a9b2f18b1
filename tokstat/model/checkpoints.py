"""Opening a model by folder or Hub id. Its config and tokenizer are read at once, and its weights only on demand."""

import copy
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import torch
import transformers
import xxhash
from transformers.models.auto import modeling_auto

from tokstat.errors import TokstatError
from tokstat.export.base_model import open_model, open_weights
from tokstat.export.tensors import Shard
from tokstat.model.devices import working_dtype
from tokstat.tokenizer.base import Tokenizer
from tokstat.tokenizer.classes import load_with_transformers
from tokstat.tokenizer.configs import text_config
from tokstat.tokenizer.loading import load_tokenizer
from tokstat.tokenizer.model_folder import ModelFolder

Kind = Literal["causal", "masked", "seq2seq"]
Network = Any
"""A transformers model. Its attributes differ from one architecture to the next."""

DTYPES = {"BF16": torch.bfloat16, "F16": torch.float16, "F32": torch.float32, "F64": torch.float64}


@contextmanager
def explained(name: object, action: str) -> Iterator[None]:
    """Turn any exception into a `TokstatError`, since transformers has no one type for a model that it cannot use."""
    try:
        yield
    except (TokstatError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        raise TokstatError(f"{name}: transformers cannot {action}: {cause}") from error


@dataclass(frozen=True)
class Checkpoint:
    """A language model whose weights have not been loaded."""

    files: ModelFolder
    config: Any
    kind: Kind
    tokenizer: Tokenizer

    @property
    def name(self) -> str:
        return self.files.name

    @property
    def context(self) -> int:
        """The most tokens that the model reads at once."""
        text = self.config.get_text_config()
        positions = getattr(text, "max_position_embeddings", None) or getattr(text, "max_seq_len", None) or 1 << 20
        if self.kind == "masked" and positions % 8 == 2:  # RoBERTa's family numbers its positions from 2
            return int(positions) - 2
        return int(positions)

    @property
    def last_token(self) -> int:
        return self.tokenizer.vocabulary.last_token

    @property
    def auto_class(self) -> Any:
        """The class to load with. For a multimodal model, it loads only the text model if transformers can."""
        if self.kind == "masked":
            return transformers.AutoModelForMaskedLM
        if self.kind == "seq2seq":
            return transformers.AutoModelForSeq2SeqLM
        if self.config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
            return transformers.AutoModelForCausalLM
        return transformers.AutoModelForMultimodalLM

    def _special_id(self, role: str) -> int | None:
        """Return the id of `bos` or `eos`: the first that config.json lists, or else the tokenizer's.

        The file is read directly, because transformers fills a missing id with its class's default, which belongs to
        another model. That default may also have been saved in the file, so an id that is not a special token is used
        only if the tokenizer names none.
        """
        special, ordinary = self.tokenizer.vocabulary.special, None
        for stored in (text_config(self.files.config), self.files.config):
            found = stored.get(f"{role}_token_id")
            found = found[0] if isinstance(found, list) and found else found
            if isinstance(found, int) and 0 <= found < len(special):
                if special[found]:
                    return found
                ordinary = found if ordinary is None else ordinary
        found = getattr(self.auto_tokenizer, f"{role}_token_id")
        return found if isinstance(found, int) else ordinary

    @cached_property
    def start(self) -> int:
        """The token that is put before every text: BOS, or EOS if the model has no BOS."""
        found = [id for id in (self._special_id("bos"), self._special_id("eos")) if id is not None]
        if not found:
            raise TokstatError(f"{self.name} has no token to start a text with. Set bos_token_id in its config.json.")
        return found[0]

    @cached_property
    def end(self) -> int:
        """The token that ends a text: EOS, or BOS if the model has no EOS."""
        return self.start if (found := self._special_id("eos")) is None else found

    @cached_property
    def masking(self) -> tuple[list[int], int, list[int]]:
        """For a masked model: the ids that go before a text, the mask's, and those that go after it."""
        tokenizer = self.auto_tokenizer
        if tokenizer.mask_token is None:
            raise TokstatError(f"{self.name} has no mask token. Set mask_token in its tokenizer_config.json.")
        framed, mask = tokenizer(tokenizer.mask_token)["input_ids"], tokenizer.mask_token_id
        return framed[: framed.index(mask)], mask, framed[framed.index(mask) + 1 :]

    @cached_property
    def auto_tokenizer(self) -> Any:
        """The tokenizer as transformers loads it. It finds the special tokens and formats chats."""
        with explained(self.name, "load its tokenizer"):
            return transformers.AutoTokenizer.from_pretrained(self.files.folder, trust_remote_code=False)

    @cached_property
    def shards(self) -> list[Shard]:
        return open_weights(self.files)[0]

    @property
    def stored_dtype(self) -> torch.dtype:
        largest = max((tensor for shard in self.shards for tensor in shard.tensors), key=lambda tensor: tensor.size)
        return DTYPES.get(largest.dtype, torch.float32)

    @cached_property
    def identity(self) -> dict[str, str]:
        """The hashes of the weights and of the tokenizer, for a signature."""
        digest = xxhash.xxh3_128()
        for shard in self.shards:
            with shard.path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)  # type: ignore[arg-type,return-value,unused-ignore]
        return {"weights_xxh128": digest.hexdigest(), "tokenizer_sha256": self.tokenizer.source.sha256}

    def require(self, purpose: str, *kinds: Kind) -> None:
        """Refuse a model that is none of these kinds."""
        if self.kind in kinds:
            return
        what, instead = {
            "causal": ("a causal model", ""),
            "masked": ("a masked model", " A masked model can be scored with `tokstat evaluate --pairs`."),
            "seq2seq": (
                "an encoder-decoder",
                " Train it with transformers' Seq2SeqTrainer. `tokstat evaluate --translate` scores NLLB's kind.",
            ),
        }[self.kind]
        needed = "causal or masked one" if "masked" in kinds else "causal one, which predicts the next token"
        raise TokstatError(f"{self.name} is {what}, and {purpose} needs a {needed}.{instead}")

    def load(self, device: torch.device, dtype: torch.dtype | None = None) -> Network:
        """Load the weights, frozen, by default in the device's `working_dtype`."""
        dtype = dtype or working_dtype(device, self.stored_dtype)
        with explained(self.name, "load its weights"):
            network, report = self.auto_class.from_pretrained(
                self.shards[0].path.parent,
                config=self.config_for_text(),
                dtype=dtype,
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
        if missing := sorted(report["missing_keys"]):
            raise TokstatError(
                f"{self.name} lacks weights that a language model needs, such as {missing[0]}. "
                "Give a checkpoint that was saved with its language-modelling head."
            )
        network.requires_grad_(False).to(device).eval()
        if self.kind == "causal":
            self.check_predicts_text(network)
        return network

    def config_for_text(self) -> Any:
        """Return the config with causal attention throughout. PaliGemma's is bidirectional over image and prompt."""
        config = copy.deepcopy(self.config)
        text = config.get_text_config()
        if text is not config and getattr(text, "use_bidirectional_attention", None) is True:
            text.use_bidirectional_attention = False
        return config

    @torch.no_grad()
    def check_predicts_text(self, network: Network) -> None:
        """Refuse a model that cannot run on text alone, or that can see the tokens that it should predict."""
        ordinary = (~self.tokenizer.vocabulary.special).nonzero()[0]
        first, middle = int(ordinary[0]), int(ordinary[len(ordinary) // 2])
        rows = [[self.start, first, *[later] * 6] for later in (middle, self.last_token)]
        with explained(self.name, "run it on text"):
            logits = network(input_ids=torch.tensor(rows, device=network.device), use_cache=False).logits
        one, other = logits[:, :2, : self.last_token + 1].float().log_softmax(-1)
        rounding = 1e-3 if network.dtype == torch.float32 else 0.2
        if (one - other).std() > rounding * one.std():
            raise TokstatError(
                f"{self.name} reads text in both directions, so it sees the tokens that it is to predict. "
                "Give a causal or masked language model."
            )


def read_config(name: object, folder: Path, stored: dict[str, Any]) -> tuple[Any, Kind]:
    """Load the config in `folder`, whose JSON is `stored`. Refuse all but language models."""
    model_type, classes = stored.get("model_type"), stored.get("architectures") or []
    if not isinstance(model_type, str) or model_type not in transformers.CONFIG_MAPPING:
        raise TokstatError(
            f"{name}: transformers does not know the model type {model_type!r}, and tokstat never runs a model's own "
            "code. Check model_type in the config, or update transformers."
        )
    with explained(name, "read the config"):
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if config.is_encoder_decoder:
        if model_type in modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES:
            return config, "seq2seq"
        raise TokstatError(f"{name} is an encoder-decoder that does not read text. Give a language model.")
    causal = (
        model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        or model_type in modeling_auto.MODEL_FOR_MULTIMODAL_LM_MAPPING_NAMES
    )
    masked = modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES.get(model_type)
    if masked and not getattr(config, "is_decoder", False):
        if not classes or masked in classes or classes[0].endswith("ForPreTraining"):
            return config, "masked"
    elif causal and not any(kind.endswith(("Classification", "QuestionAnswering")) for kind in classes):
        return config, "causal"
    raise TokstatError(
        f"{name} is a {classes[0] if classes else model_type}, which predicts no tokens. "
        "Give a causal or masked language model."
    )


def open_checkpoint(spec: str | Path) -> Checkpoint:
    """Open a model's folder or Hub id, and check that its embedding has a row for every token."""
    files = open_model(spec)
    config, kind = read_config(files.name, files.folder, files.config)
    tokenizer = load_tokenizer(files.folder, name=files.name)
    if tokenizer.format == "sentencepiece":  # a model may shift the file's ids: XLM-R adds 1
        tokenizer = load_with_transformers(tokenizer.source, files.folder)
    checkpoint = Checkpoint(files, config, kind, tokenizer)
    rows = getattr(config.get_text_config(), "vocab_size", None)
    if rows is not None and checkpoint.last_token >= rows:
        raise TokstatError(
            f"{files.name}: its tokenizer has {checkpoint.last_token + 1:,} tokens and the model only {rows:,} rows. "
            "For tokens from `tokstat extend`, run `tokstat export`; for others, call resize_token_embeddings and save."
        )
    return checkpoint
