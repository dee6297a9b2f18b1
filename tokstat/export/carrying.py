"""Putting a tuned checkpoint's trained rows onto another model with the same vocabulary and width."""

from dataclasses import replace

from tokstat.errors import TokstatError
from tokstat.export.origin import origin_of
from tokstat.export.weights import NewWeights, open_layout
from tokstat.tokenizer.model_folder import ModelFolder


def other_vocabulary(tuned: ModelFolder, model: ModelFolder) -> TokstatError:
    return TokstatError(
        f"the rows of {tuned.name} do not fit {model.name}, whose vocabulary is not the one that they were made for. "
        "Give a model with the same vocabulary, or make new tokens for this one and tune them."
    )


def _unfit(tuned: ModelFolder, model: ModelFolder, cause: str) -> TokstatError:
    return TokstatError(
        f"the rows of {tuned.name} do not fit {model.name}: {cause}. Export the same tokens onto it untrained, and "
        "tune that."
    )


def check_width(tuned: ModelFolder, model: ModelFolder, ours: int | None, theirs: int | None) -> None:
    if ours and theirs and ours != theirs:
        raise _unfit(tuned, model, f"they have {ours:,} numbers each, and its rows have {theirs:,}")


def with_trained_rows(weights: NewWeights, tuned: ModelFolder, model: ModelFolder, ids: set[int]) -> NewWeights:
    """Return the weights with their new rows copied from `tuned`, where the rows `ids` were trained."""
    trained = open_layout(tuned, max(ids) + 1)[2]
    check_width(tuned, model, trained.embedding.width, weights.layout.embedding.width)
    if trained.tied != weights.layout.tied:
        raise _unfit(tuned, model, "only one of the two models has an untied head")
    if not ids >= weights.pieces.keys() or max(ids) >= trained.embedding.shape[0]:
        raise other_vocabulary(tuned, model)
    return replace(weights, trained=trained.parts)


def left_behind(tuned: ModelFolder) -> str | None:
    """Say that only the rows are carried, unless it is known that nothing else was trained."""
    signature = tuned.settings("tune.json").get("signature")
    last = signature.get("train") if isinstance(signature, dict) else None
    if {last, *origin_of(tuned).trained} == {"rows"}:
        return None
    what = "had other weights trained too" if last else "may have had other weights trained too"
    return (
        f"{tuned.name} {what}. Only its new tokens' rows are carried over, and they may work less well without those "
        "weights."
    )
