"""`tokstat export`: write a checkpoint of a model with new tokens, with trained rows, or with another tokenizer."""

from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from tokstat.errors import TokstatError
from tokstat.export.base_model import copy_companions, open_model, set_vocab_size
from tokstat.export.card import write_card
from tokstat.export.carrying import check_width, left_behind, with_trained_rows
from tokstat.export.extension_folder import untrained_plan, write_extension_folder
from tokstat.export.layout import check_architecture
from tokstat.export.origin import Origin, origin_of
from tokstat.export.row_map import Change, new_pieces
from tokstat.export.source import NewVocabulary, open_vocabulary
from tokstat.export.summary import AFTER_TRIMMING, NEEDS_TRAINING, describe_change, facts_view, training_step
from tokstat.export.token_counts import token_view
from tokstat.export.tokenizer import WrittenTokenizer, write_tokenizer
from tokstat.export.weights import Init, NewWeights, plan_weights
from tokstat.export.whole_tokenizer import replace_tokenizer
from tokstat.extend.plan import Plan
from tokstat.files import check_folder, expand_home, new_folder
from tokstat.measure.metrics import Row
from tokstat.measure.signature import sign
from tokstat.result import Result
from tokstat.tokenizer.configs import embedding_width
from tokstat.tokenizer.model_folder import CARD_FILE, ModelFolder

MAX_PAD_TO = 65_536


def export_checkpoint(
    extension: str | Path,
    model: str | Path,
    output: str | Path,
    *,
    init: Init | None = None,
    pad_to: int = 64,
    seed: int = 0,
    force: bool = False,
) -> Result:
    """Give a model a new vocabulary, and write it as a Hugging Face checkpoint with a model card.

    Args:
        extension: One of three things. A folder that `extend_tokenizer` wrote, or its plan.json, adds tokens. A
            checkpoint that `tune` wrote adds its tokens with their trained rows. Any other tokenizer, such as one from
            `train_tokenizer` or `trim_tokenizer`, takes the place of the model's own.
        model: A folder or a Hub id (`owner/name[@revision]`), with safetensors weights.
        output: The folder to write.
        init: How the new rows start: the `mean` of their base pieces' rows, a mean `weighted` by position, or
            `random`. The default is `mean` for a tied model and `weighted` for an untied one.
        pad_to: Round the number of rows up to a multiple of this. 1 adds no padding.
        seed: The seed for `init="random"`.
        force: Replace the files that tokstat wrote in `output` before.

    Returns:
        A result with one row, which counts the new tokens, the rows before and after, and the added parameters. Its
        `needs_training` says whether the checkpoint must be trained before use.
    """
    if init is not None and init not in get_args(Init):
        raise TokstatError(f"--init {init} is not one of {', '.join(get_args(Init))}.")
    if not 1 <= pad_to <= MAX_PAD_TO:
        raise TokstatError(f"--pad-to must be from 1 (no padding) to {MAX_PAD_TO:,}, not {pad_to}.")
    output, inputs = expand_home(output), [expand_home(extension), expand_home(model)]
    check_folder(output, force, inputs, [CARD_FILE])
    base, source = open_model(model), open_vocabulary(extension)
    plan = source.tokens if isinstance(source.tokens, Plan) else None
    _check_fit(source, plan, base, init)
    inputs.append(base.folder)

    with new_folder(output, force, inputs) as folder:
        copy_companions(base, folder)
        base.copy(["config.json"], folder)  # AutoTokenizer chooses a class by the model's type
        if isinstance(source.tokens, Plan):
            tokenizer = write_tokenizer(source.tokens, base, folder, source.tuned)
        else:
            tokenizer = replace_tokenizer(source.tokens, source, base, folder)
        change = untrained_plan(base, plan) or tokenizer.change
        weights = plan_weights(base, tokenizer.change, tokenizer.last_token, init, pad_to, seed)
        if source.tuned:
            weights = with_trained_rows(weights, source.tuned, base, set(new_pieces(source.tuned_map or plan)))
        set_vocab_size(folder, weights.rows)
        origin = _origin(source, base, tokenizer, weights)
        write_extension_folder(folder, base, change, weights, weights.write(folder, output))
        row = {"model": base.name, "output": str(output), **_counts(change, tokenizer, weights)}
        signature = _signature(base, tokenizer.change, weights)
        public = signature | {"model": base.public_name}
        write_card(
            folder, output.resolve().name, origin, public, (), row["needs_training"], weights.layout.has_own_output
        )

    assert origin.gguf
    return Result(
        [row],
        signature,
        [facts_view(row, weights), token_view(tokenizer.token_counts)],
        [
            *tokenizer.notes,
            _on_card(origin),
            origin.gguf.summary(str(output)),
            *_advice(source, base, row, change, weights),
        ],
        {"token_counts": tokenizer.token_counts, "llama_cpp": origin.gguf.details(str(output))},
    ).read_from(inputs)


def _check_fit(source: NewVocabulary, plan: Plan | None, base: ModelFolder, init: Init | None) -> None:
    """Refuse what the configs alone rule out, before any weights are downloaded."""
    if not (plan and plan.replacing) or base.config.get("is_encoder_decoder"):
        base.check_can_grow()
    check_architecture(base.name, base.config)
    if not plan or source.tuned:
        untrained_plan(base, None)
    if tuned := source.tuned:
        if init:
            raise TokstatError(f"the new rows are copied from {tuned.name}, so they need no --init. Leave it out.")
        check_width(tuned, base, embedding_width(tuned.config), embedding_width(base.config))


def _origin(source: NewVocabulary, base: ModelFolder, tokenizer: WrittenTokenizer, weights: NewWeights) -> Origin:
    earlier, tuned = origin_of(base), origin_of(source.tuned) if source.tuned else None
    if tuned:
        earlier = replace(earlier, languages=[*earlier.languages, *tuned.languages], trained=[*earlier.trained, "rows"])
    elif not isinstance(tokenizer.change, Plan):  # the base's other languages have lost their tokens
        earlier = replace(earlier, languages=[])
    return earlier.then(
        describe_change(tokenizer.change, source.languages, weights, tuned),
        source.languages,
        token_counts=tokenizer.token_counts,
        gguf=tokenizer.gguf.after(earlier.gguf if tokenizer.has_bases_pattern else None, tokenizer.probe_hash),
    )


def _counts(change: Change, tokenizer: WrittenTokenizer, weights: NewWeights) -> Row:
    layout, new, to_train = weights.layout, len(weights.pieces), len(new_pieces(change))
    return {
        "new_tokens": new,
        "replaced_tokens": new if isinstance(change, Plan) and change.replacing else 0,
        "untrained_tokens": 0 if weights.trained else to_train,
        "kept_tokens": int((weights.sources[: tokenizer.size] >= 0).sum()),
        "removed_tokens": 0 if isinstance(change, Plan) else change.base_size - len(set(change.kept.values())),
        "init": None if weights.trained or not new else weights.init,
        "tied": layout.tied,
        "base_rows": weights.base_rows,
        "rows": weights.rows,
        "padding_rows": max(0, weights.rows - tokenizer.size),
        "added_parameters": weights.added_parameters,
        "trainable_parameters": to_train * layout.embedding.width * len(layout.modules),
        "needs_training": bool(new) and not weights.trained,
    }


def _signature(base: ModelFolder, change: Change, weights: NewWeights) -> dict[str, Any]:
    if isinstance(change, Plan):
        vocabularies = {"base": change.base.fingerprint}
    else:
        vocabularies = {"base": change.base_fingerprint, "tokenizer": change.fingerprint}
    init = "trained" if weights.trained else weights.init if weights.pieces else None
    return sign(model=base.name, revision=base.revision, **vocabularies, init=init, seed=weights.seed)


def _advice(source: NewVocabulary, base: ModelFolder, row: Row, change: Change, weights: NewWeights) -> list[str]:
    if row["needs_training"]:
        return [NEEDS_TRAINING, training_step(base.config, row, change, weights.layout)]
    if not source.tuned:
        return [f"No row is new, so the checkpoint needs no training. {AFTER_TRIMMING}"]
    compare = f"The rows were trained in another model. Compare this one with {base.name} by `tokstat evaluate`."
    return list(filter(None, [left_behind(source.tuned), compare]))


def _on_card(origin: Origin) -> str:
    missing = "" if origin.license else " It states no licence, since the base's card has none. Add the base's."
    return f"The model card is {CARD_FILE}.{missing}"
