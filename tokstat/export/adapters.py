"""The layers that LoRA cannot wrap."""

from collections.abc import Collection


def unfit_for_lora(weights: Collection[str]) -> list[str]:
    """Given a model's weight names, return the name suffixes of the linear layers that LoRA cannot wrap."""
    # A Mamba mixer, which has the skip weight D, passes its output projection's matrix straight to a fused kernel.
    unfit = {f"{name.split('.')[-2]}.out_proj" for name in weights if name.endswith(".D")}
    if any(".experts." in name for name in weights):
        unfit.add("router")  # it returns the chosen experts as well as its logits
    return sorted(unfit)
