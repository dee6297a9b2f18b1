"""The table and the sentences that `extend` prints."""

from collections.abc import Mapping
from shlex import quote
from typing import Any

from tokstat.characters import script_of
from tokstat.extend.curve import RARE_BELOW
from tokstat.extend.plan import Plan
from tokstat.extend.target import listing
from tokstat.measure.metrics import LOSSY_ABOVE, Row
from tokstat.render.notes import without_folders
from tokstat.render.views import UNKNOWN, Column, View
from tokstat.tokenizer.model_folder import ModelFolder

_DRIFT_SHOWN = 6


def curve_view(plan: Plan, rows: list[Row], details: Mapping[str, Any], pattern: str | None) -> list[View]:
    if not (held_out := details["held_out"]):
        return []

    def change(row: Row) -> str:
        return f"{row['tokens'] / rows[0]['tokens'] - 1:+.1%}" if row["added_tokens"] and rows[0]["tokens"] else UNKNOWN

    loses = any(row["unk_tokens"] or row["lost_character_rate"] for row in rows)
    columns = [
        Column("reused ids" if plan.replacing else "added", "added_tokens", ","),
        Column("tokens", "tokens", ","),
        Column("change", change),
        Column(f"per {'syllable' if held_out['word_unit'] == 'syllable' else 'word'}", "tokens_per_word", ".3f"),
        Column("per char", "tokens_per_character", ".3f"),
        *([Column("lost chars", "lost_character_rate", ".1%")] if loses else []),
        Column("rare", "rare_tokens", ","),
    ]
    notes = [f"Rare: new tokens that the corpus holds fewer than {RARE_BELOW} times, too few to learn them well."]
    if plan.base.algorithm == "bpe" and len(rows) > 2:
        notes.append(
            f"For a smaller size without learning again: tokstat extend --plan {quote(details['folder'])} "
            f"--tokens {rows[-2]['added_tokens']}{f' --pattern {quote(pattern)}' if pattern else ''} -o FOLDER"
        )
    base = without_folders([plan.base.name])[plan.base.name]
    title = f"{base} on {held_out['segments']:,} held-out segments of {held_out['corpus']}"
    return [View(title, columns, rows, notes)]


def sentences(plan: Plan, rows: list[Row], details: Mapping[str, Any], model: ModelFolder | None) -> list[str]:
    added, english, checks = len(plan.tokens), details["english"], details["checks"]
    if plan.replacing:
        ids = f"in the ids of other scripts' tokens (kept: {listing(plan.keep or ())})"
    else:
        ids = f"at ids {plan.tokens[0].id:,} to {plan.tokens[-1].id:,}"
    served = set(plan.scripts) & set(map(script_of, set("".join(token.text for token in plan.tokens))))
    lines = [f"Wrote {added:,} {listing(served)} tokens, {ids}, to {details['folder']}."]
    if details["shortfall"]:
        lines.append(details["shortfall"])
    lines += [*_fertility(plan, rows, details["held_out"]), *losses(rows)]
    lines.append(f"{details['rare_tokens']:,} of the new tokens ({details['rare_tokens'] / added:.0%}) are rare.")
    shared = (
        " Some change is expected, since the new tokens are in Latin script too." if "Latin" in plan.scripts else ""
    )
    lines.append(
        f"English: {english['changed']:,} of {english['segments']:,} segments of {english['corpus']} changed ids "
        f"({english['changed_rate']:.1%}).{shared}"
    )
    for cause in dict.fromkeys(entry["cause"] for entry in details["drift"]):
        hit = [f"{e['script']} {e['changed']} of {e['probes']}" for e in details["drift"] if e["cause"] == cause]
        more = f" and {len(hit) - _DRIFT_SHOWN} more scripts" if len(hit) > _DRIFT_SHOWN else ""
        lines.append(f"Probe texts in other scripts that changed ids ({cause}): {', '.join(hit[:_DRIFT_SHOWN])}{more}.")
    if budget := details["learning"]:
        lines.append(
            f"Learned from {budget['counted_bytes'] / 1e6:,.2f} MB of {budget['corpus_bytes'] / 1e6:,.2f} MB (budget "
            f"{budget['budget_bytes'] / 1e6:,g} MB), as {budget['symbols']:,} symbols after rescaling."
        )
    lines.append(f"Checked on {checks['texts']:,} texts: {'; '.join(checks['passed'])}.")
    lines += [f"Not checked: {skipped}." for skipped in checks["skipped"]]
    if "tiktoken.json" in details["files"]:
        lines.append(
            "The rank file leaves a gap for the special ids, which tiktoken.json lists. Meta's own loader numbers them "
            "after the last rank, so it cannot use this file: load it with tiktoken, or use tokenizer.json."
        )
    return [*lines, *_next_steps(plan, details["folder"], model)]


def losses(rows: list[Row]) -> list[str]:
    """Warn if the base or the extension loses text, since it then looks cheaper than it is."""
    before, after = (row["lost_character_rate"] or 0 for row in (rows[0], rows[-1]))
    if max(before, after) <= LOSSY_ABOVE:
        return []
    return [f"The base loses {before:.1%} of the characters, and the extension {after:.1%}. Their counts are too low."]


def _next_steps(plan: Plan, folder: str, model: ModelFolder | None) -> list[str]:
    export = f"tokstat export {quote(folder)} --model MODEL -o FOLDER"
    config = model.config if model else {}
    # A wrapper of two models, such as TrOCR, does not forward resize_token_embeddings to them.
    is_wrapper = str(config.get("model_type")).endswith("encoder-decoder")
    parts = [f"model.{part}" for part in ("encoder", "decoder") if is_wrapper and "vocab_size" in config.get(part, {})]
    calls = " and ".join(f"{part}.resize_token_embeddings({plan.size})" for part in parts or ["model"])
    by_hand = f"load {folder} with AutoTokenizer, call {calls} if the model has fewer rows than that, and train it."
    if config.get("is_encoder_decoder"):
        return [f"Next, as tokstat cannot export an encoder-decoder: {by_hand}"]
    if config:
        return [f"Next: {export}"]
    return [f"Next, for a decoder or an encoder: {export}", f"For an encoder-decoder such as T5, {by_hand}"]


def _fertility(plan: Plan, rows: list[Row], held_out: Mapping[str, Any] | None) -> list[str]:
    if not held_out:
        return ["No text was held out, so fertility was not measured. --held-out names some."]
    unit = "word" if held_out["words"] else "character"
    before, after = rows[0][f"tokens_per_{unit}"], rows[-1][f"tokens_per_{unit}"]
    unit = "syllable" if held_out["words"] and held_out["word_unit"] == "syllable" else unit
    line = f"Tokens per {unit}: {before:.3f} before, {after:.3f} after."
    if held_out["floor"] is not None:
        line += f" The pre-tokenizer's floor is {held_out['floor']:.3f}."
    elif plan.phrases:
        line += " No pre-tokenizer sets a floor."
    if rows[0]["lost_character_rate"] and rows[-1]["tokens"] > rows[0]["tokens"]:
        line += " The base looked cheaper because it lost text to UNK."
    return [line]
