"""The extension's folder: every file written, reloaded and checked."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tokstat.extend.apply import as_json, check_fit, extended, write_tokenizer
from tokstat.extend.companions import write_config
from tokstat.extend.plan import Plan, write_plan
from tokstat.extend.stages import Extendable
from tokstat.extend.verify import probe_texts, verify_agreement, verify_auto_tokenizer, verify_file
from tokstat.feedback import progress

VERIFIED_BYTES = 100_000
"""How much held-out text joins the probes."""


def write_folder(
    plan: Plan, base: Extendable, folder: Path, held_out: Sequence[str]
) -> tuple[Extendable, dict[str, Any]]:
    """The extended tokenizer as reloaded, and what was checked."""
    check_fit(plan, base)
    step = sum(len(text.encode()) for text in held_out) // VERIFIED_BYTES + 1
    texts = [*probe_texts(plan, base), *held_out[::step]]
    with progress("writing and checking", 3, "step") as advance:
        write_plan(plan, folder)
        own = as_hub = verify_file(plan, base, write_tokenizer(extended(plan, base), folder), texts)
        checks, twin = [*own.checks], as_json(base)
        advance(1)
        if twin is not base:
            as_hub = verify_file(plan, twin, write_tokenizer(extended(plan, twin), folder), texts)
            agreeing = verify_agreement(own, as_hub)
            checks.append(f"both formats give the same ids on the {agreeing:,} texts where the base's do")
        write_config(twin, folder)
        advance(1)
        skipped = []
        if find_spec("transformers"):
            verify_auto_tokenizer(folder, as_hub)
            checks.append("AutoTokenizer loads the folder and gives the same ids")
        else:
            skipped.append("reloading with AutoTokenizer, as transformers is not installed")
        advance(1)
    files = sorted(path.name for path in folder.iterdir())
    return own.tokenizer, {
        "files": files,
        "checks": {"texts": len(texts), "passed": checks, "skipped": skipped},
        "drift": own.drift,
    }
