"""Putting a tuned checkpoint's trained rows onto another model with the same vocabulary and width."""

from dataclasses import replace

from tokstat.errors import TokstatError
from tokstat.export.layout import Layout
from tokstat.export.origin import origin_of
from tokstat.export.weights import NewWeights, open_layout
from tokstat.tokenizer.model_folder import ModelFolder


def _describe(layout: Layout) -> str:
    head = "no head of its own" if layout.tied else "an untied head"
    return f"rows of {layout.embedding.width:,} numbers and {head}"


def with_trained_rows(weights: NewWeights, tuned: ModelFolder, model: ModelFolder, ids: set[int]) -> NewWeights:
    """Return the weights with their new rows copied from `tuned`, where the rows `ids` were trained."""
    trained = open_layout(tuned, max(ids) + 1)[2]
    if _describe(trained) != _describe(weights.layout):
        raise TokstatError(
            f"the rows of {tuned.name} do not fit {model.name}: the first has {_describe(trained)}, and the second has "
            f"{_describe(weights.layout)}. Export the tokens onto {model.name} untrained, and tune that."
        )
    if not ids >= weights.pieces.keys() or max(ids) >= trained.embedding.shape[0]:
        raise TokstatError(
            f"{tuned.name} has no trained row for some of the tokens that are new to {model.name}, so the two models' "
            f"vocabularies differ. Export the tokens onto {model.name} untrained, and tune that."
        )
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
