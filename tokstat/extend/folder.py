"""The extension's folder: every file written, reloaded and checked."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tokstat.extend.apply import as_json, check_fit, extended, write_tokenizer
from tokstat.extend.auto_tokenizer import AutoEncoder
from tokstat.extend.companions import write_config
from tokstat.extend.plan import Plan, write_plan
from tokstat.extend.stages import Extendable
from tokstat.extend.verify import probe_texts, verify_agreement, verify_auto_tokenizer, verify_file
from tokstat.feedback import progress

VERIFIED_BYTES = 100_000
"""How much held-out text joins the probes."""


def write_folder(
    plan: Plan, base: Extendable, folder: Path, held_out: Sequence[str], auto_encode: AutoEncoder | None
) -> tuple[Extendable, dict[str, Any]]:
    """The extended tokenizer as reloaded, and what was checked."""
    check_fit(plan, base)
    step = sum(len(text.encode()) for text in held_out) // VERIFIED_BYTES + 1
    texts = [*probe_texts(plan, base), *held_out[::step]]
    with progress("writing and checking", 3, "step") as advance, ThreadPoolExecutor(1) as pool:
        twin = as_json(base)
        own_path = write_tokenizer(extended(plan, base), folder)
        hub_path = own_path if twin is base else write_tokenizer(extended(plan, twin), folder)
        write_config(twin, folder)
        auto = pool.submit(auto_encode, folder, texts) if auto_encode else None
        write_plan(plan, folder)
        advance(1)
        own = hub = verify_file(plan, base, own_path, texts)
        checks, skipped = [*own.checks], []
        if twin is not base:
            hub = verify_file(plan, twin, hub_path, texts)
            checks.append(f"both formats give the same ids on the {verify_agreement(own, hub):,} where the base's do")
        advance(1)
        if auto:
            verify_auto_tokenizer(hub, auto.result())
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
