"""The extension's folder: every file written, reloaded and checked."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tokstat.extend.apply import check_fit, extended, write_tokenizer
from tokstat.extend.auto_tokenizer import AutoEncoder
from tokstat.extend.class_pipeline import text_with_other_ids
from tokstat.extend.companions import write_config
from tokstat.extend.conventions import Conventions
from tokstat.extend.conversion import convert, with_special_tokens
from tokstat.extend.formats.ranks import skips_ids
from tokstat.extend.plan import Plan, write_plan
from tokstat.extend.stages import Extendable
from tokstat.extend.verify import probe_texts, verify_agreement, verify_auto_tokenizer, verify_conventions, verify_file
from tokstat.progress import notice, progress
from tokstat.tokenizer.ranks import RankTokenizer

VERIFIED_BYTES = 100_000
"""How much held-out text joins the probes."""


def write_folder(
    plan: Plan,
    base: Extendable,
    folder: Path,
    held_out: Sequence[str],
    auto_encode: AutoEncoder | None,
    conventions: Conventions,
) -> tuple[Extendable, dict[str, Any]]:
    """The extended tokenizer as reloaded, and what was checked."""
    check_fit(plan, base, conventions)
    if conventions.unknown:
        notice(conventions.unknown)
    step = sum(len(text.encode()) for text in held_out) // VERIFIED_BYTES + 1
    texts = [*probe_texts(plan, base), *held_out[::step]]
    with progress("writing and checking", 3, "step") as advance, ThreadPoolExecutor(1) as pool:
        twin = convert(base, conventions, plan.phrases)
        base = _in_own_format(plan, base, conventions) or twin
        own_path = write_tokenizer(extended(plan, base, conventions.names), folder)
        hub_path = own_path if twin is base else write_tokenizer(extended(plan, twin, conventions.names), folder)
        write_config(twin, conventions, folder)
        auto = pool.submit(auto_encode, folder, texts) if auto_encode else None
        write_plan(plan, folder)
        advance(1)
        own = hub = verify_file(plan, base, own_path, texts)
        checks, skipped = [*own.checks], []
        if twin is not base:
            hub = verify_file(plan, twin, hub_path, texts)
            same = "the same ids" if base.algorithm != "unigram" else "the same ids, or cuts of equal score,"
            checks.append(f"both formats give {same} on the {verify_agreement(own, hub):,} where the base's do")
        advance(1)
        if auto:
            verify_auto_tokenizer(hub, auto.result(), conventions.names)
            verify_conventions(hub.path, conventions, auto.result())
            checks.append("AutoTokenizer loads the folder and gives the same ids")
            if conventions.observed:
                checks.append("under AutoTokenizer, roles, framing, padding and chat templates are the base's")
            elif conventions.unobserved:
                skipped.append(f"comparing with the base, which AutoTokenizer cannot load: {conventions.unobserved}")
        else:
            skipped.append("reloading with AutoTokenizer, as transformers is not installed")
        advance(1)
    if base.format == "tokenizer.json" and (text := text_with_other_ids(twin, conventions)):
        notice(
            f"{base.name}: AutoTokenizer builds it from its class and configs, and then cuts text such as "
            f"{text[:40]!r} differently from its tokenizer.json. The extension follows the file. To follow "
            "AutoTokenizer, load the base with it, call save_pretrained, and extend that folder."
        )
        skipped.append("that ids are the base's under AutoTokenizer, which does not follow the base's tokenizer.json")
    files = sorted(path.name for path in folder.iterdir())
    return own.tokenizer, {
        "files": files,
        "checks": {"texts": len(texts), "passed": checks, "skipped": skipped},
        "drift": own.drift,
    }


def _in_own_format(plan: Plan, base: Extendable, conventions: Conventions) -> Extendable | None:
    """The base to write beside tokenizer.json; None if that is the only file."""
    if not isinstance(base, RankTokenizer):
        return None if base.format == "tokenizer.json" else base
    if base.format == "ranks":
        return with_special_tokens(base, conventions)
    if skips_ids(plan, base):
        notice("tekken.json is left out: it cannot skip the ids that lie before the new ones. Use tokenizer.json.")
        return None
    return base
