"""Write the extension's folder, then reload and check every file."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tokstat.extend.auto_tokenizer import AutoEncoder
from tokstat.extend.conventions import Conventions
from tokstat.extend.conversion import convert, text_with_other_ids, write_config
from tokstat.extend.fit import check_fit
from tokstat.extend.plan import Plan, write_plan
from tokstat.extend.token_table import write_token_table
from tokstat.extend.verify import probe_texts, verify_agreement, verify_auto_tokenizer, verify_conventions, verify_file
from tokstat.progress import notice, progress
from tokstat.tokenizer.base import Tokenizer

VERIFIED_BYTES = 100_000
"""How much of the held-out text is checked, beside the probe texts."""


def write_folder(
    plan: Plan,
    base: Tokenizer,
    folder: Path,
    held_out: Sequence[str],
    auto_encode: AutoEncoder | None,
    conventions: Conventions,
    train_tokens: int | None = None,
) -> tuple[Tokenizer, dict[str, Any]]:
    """Return the extended tokenizer as reloaded from `folder`, and the summary's details of what was checked."""
    check_fit(plan, base, conventions)
    if conventions.unknown:
        notice(conventions.unknown)
    step = sum(len(text.encode()) for text in held_out) // VERIFIED_BYTES + 1
    texts = [*probe_texts(plan, base), *held_out[::step]]
    with progress("writing and checking", 3, "step") as advance, ThreadPoolExecutor(1) as pool:
        as_json = convert(base, conventions, plan.phrases)
        base = _in_own_format(plan, base, conventions) or as_json
        own_path = _save(plan, base, conventions, folder)
        hub_path = own_path if as_json is base else _save(plan, as_json, conventions, folder)
        write_config(as_json, conventions, folder)
        auto = pool.submit(auto_encode, folder, texts) if auto_encode else None
        write_plan(plan, folder)
        narrow = write_token_table(plan, base, folder, train_tokens)
        advance(1)
        own = hub = verify_file(plan, base, own_path, texts)
        checks, skipped = [*own.checks], []
        if as_json is not base:
            hub = verify_file(plan, as_json, hub_path, texts)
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
    if base.format == "tokenizer.json" and (text := text_with_other_ids(as_json, conventions)):
        notice(
            f"{base.name}: AutoTokenizer builds it from its class and configs, and then cuts text such as "
            f"{text[:40]!r} differently from its tokenizer.json. The extension follows the file. To follow "
            "AutoTokenizer, load the base with it, call save_pretrained, and extend that folder."
        )
        skipped.append("that ids are the base's under AutoTokenizer, which does not follow the base's tokenizer.json")
    files = sorted(path.name for path in folder.iterdir())
    return own.tokenizer, {
        "narrow_tokens": narrow if plan.counted else None,
        "files": files,
        "checks": {"texts": len(texts), "passed": checks, "skipped": skipped},
        "drift": own.drift,
    }


def _save(plan: Plan, base: Tokenizer, conventions: Conventions, folder: Path) -> Path:
    path = folder / base.filename
    plan.apply(base, conventions.names).save(path)
    return path


def _in_own_format(plan: Plan, base: Tokenizer, conventions: Conventions) -> Tokenizer | None:
    """Return the base to write beside tokenizer.json, or None if tokenizer.json is the only file."""
    if base.format == "tokenizer.json":
        return None
    if not base.can_skip_ids and plan.size != base.vocabulary.last_token + 1 + len(plan.tokens):
        notice(f"{base.filename} is left out: it cannot skip the ids that lie before the new ones. Use tokenizer.json.")
        return None
    return base.with_special_names(conventions.names)
