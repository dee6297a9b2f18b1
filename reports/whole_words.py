"""Regenerate whole-words.md, .csv and .svg: `python reports/whole_words.py [WORKERS]`.

For every language that NTREX and FLORES share, and for two bases, it learns tokens from NTREX with --whole-words, and
counts FLORES with the tokenizers library. That takes about 20 minutes on two cores. A run that fails stops the script.
"""

import csv
import gc
import logging
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import tokenizers
import transformers  # noqa: F401 (once imported, extend's AutoTokenizer check needs no process of its own)
import vl_convert

import tokstat
from tokstat.corpus import open_corpus
from tokstat.corpus.named import catalog
from tokstat.languages import matches
from tokstat.render.notes import spoken_names

HERE = Path(__file__).parent
BASES, TOKENS, ENGLISH = ("llama3", "mistral"), 4000, "eng_Latn"
MARKED = "hin mar npi ben guj pan tam tel kan mal sin tha lao khm mya bod dzo".split()  # noqa: SIM905
"""The languages of South and South-East Asia whose scripts write vowels as combining marks."""
PICTURED_ABOVE = 2.5
load = cache(tokstat.load_tokenizer)


def flores(language: str) -> list[str]:
    return [text for batch in open_corpus("flores", [language]).batches() for text in batch.texts]


def shared_languages() -> dict[str, str]:
    """Map FLORES's codes to NTREX's. NTREX names some by their macrolanguage, as `nep` for `npi`."""
    known = catalog()["flores"]["languages"]
    found = {code: [code] if code in known else matches(code, known) for code in catalog()["ntrex"]["files"]}
    return dict(sorted((own[0], code) for code, own in found.items() if own))


def measure(base: str, language: str) -> dict:
    logging.getLogger("tokstat").setLevel(logging.ERROR)
    gc.set_threshold(500_000)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch) / "extension"
        options = {"languages": shared_languages()[language], "tokens": TOKENS, "whole_words": True, "output": folder}
        details = tokstat.extend_tokenizer(load(base), "ntrex", **options).details
        extended = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    texts = flores(language), flores(ENGLISH)
    before = [load(base).ids(lines).tolist() for lines in texts]
    after = [[found.ids for found in extended.encode_batch(lines, add_special_tokens=False)] for lines in texts]
    (own_before, english_before), (own_after, english_after) = (
        [sum(map(len, one)) for one in ids] for ids in (before, after)
    )
    print(base, language, file=sys.stderr)
    return {
        "language": language,
        "base": base,
        "added_tokens": details["added_tokens"],
        "widened": str(details["whole_words"] == "widened").lower(),
        "tokens_before": own_before,
        "tokens_after": own_after,
        "premium_before": round(own_before / english_before, 4),
        "premium_after": round(own_after / english_after, 4),
        "english_lines_changed": sum(old != new for old, new in zip(before[1], after[1], strict=True)),
    }


def draw(rows: list[dict], names: dict[str, str]) -> None:
    """A line for each costly language, from its premium before to its premium after."""
    costly = sorted((row for row in rows if row["base"] == BASES[0]), key=lambda row: -row["premium_before"])
    order = [names[row["language"]] for row in costly if row["premium_before"] > PICTURED_ABOVE]
    values = [row | {"name": names[row["language"]]} for row in rows if names[row["language"]] in order]
    scale = {"type": "log", "domain": [1, 20], "nice": False}
    axis = {"values": [1, 1.5, 2, 3, 5, 10, 20], "format": "~g", "gridColor": "#e3e6ea"}
    x = {"type": "quantitative", "scale": scale, "axis": axis, "title": "Premium (logarithmic)"}
    colours = {"domain": ["base", f"+{TOKENS:,} tokens"], "range": ["#b84e22", "#1f6fb2"]}
    dots = [
        {
            "mark": {"type": "circle", "size": 60, "opacity": 1},
            "encoding": {"x": x | {"field": field}, "color": {"datum": stage, "scale": colours}},
        }
        for field, stage in zip(("premium_before", "premium_after"), colours["domain"], strict=True)
    ]
    line = {"x": x | {"field": "premium_before"}, "x2": {"field": "premium_after"}}
    chart = {
        "title": {"text": "Tokens for the same text, relative to English, on FLORES-200", "anchor": "start"},
        "data": {"values": values},
        "facet": {"column": {"field": "base", "title": None, "header": {"labelFontSize": 13}}},
        "spec": {
            "width": 280,
            "height": {"step": 15},
            "encoding": {"y": {"field": "name", "sort": order, "title": None, "axis": {"ticks": False}}},
            "layer": [{"mark": {"type": "rule", "color": "#b6bcc4"}, "encoding": line}, *dots],
        },
        "config": {"legend": {"orient": "top"}, "view": {"stroke": None}, "padding": 16},
    }
    (HERE / "whole-words.svg").write_text(vl_convert.vegalite_to_svg(chart), encoding="utf-8")


def overview(rows: list[dict]) -> list[str]:
    groups = {
        "Vowels as marks (South and South-East Asia)": lambda code: code[:3] in MARKED,
        "Other scripts, not Latin": lambda code: code[:3] not in MARKED and not code.endswith("Latn"),
        "Latin script, without English": lambda code: code.endswith("Latn") and code != ENGLISH,
    }
    lines = [
        "| Base | Languages | Number | Median before | Median after | Range after | English lines changed |",
        "|---|---|--:|--:|--:|--:|--:|",
    ]
    for base in BASES:
        for name, holds in groups.items():
            own = [row for row in rows if row["base"] == base and holds(row["language"])]
            before, after, changed = (
                [row[field] for row in own] for field in ("premium_before", "premium_after", "english_lines_changed")
            )
            english = f"{min(changed)} to {max(changed)}" if any(changed) else "0"
            lines.append(
                f"| `{base}` | {name} | {len(own)} | {median(before):.2f} | {median(after):.2f} | "
                f"{min(after):.2f} to {max(after):.2f} | {english} |"
            )
    return lines


def write_page(rows: list[dict], names: dict[str, str]) -> None:
    found = {(row["language"], row["base"]): row for row in rows}
    table = ["| Language |" + "".join(f" `{base}` | +{TOKENS:,} |" for base in BASES), "|---|--:|--:|--:|--:|"]
    for code, name in sorted(names.items(), key=lambda item: item[1]):
        cells = (f" {found[code, base][f'premium_{stage}']:.2f} |" for base in BASES for stage in ("before", "after"))
        table.append(f"| {name} |{''.join(cells)}")
    short = [row["added_tokens"] for row in rows if row["added_tokens"] < TOKENS]
    paragraphs = [
        f"# {TOKENS:,} tokens with `--whole-words`, for {len(names)} languages",
        f"Each language that NTREX and FLORES share got {TOKENS:,} tokens from its 1,997 lines of NTREX, and was then "
        "counted on the 1,012 lines of FLORES-200 devtest. A premium is a language's tokens over English's under the "
        f"same tokenizer. All {len(rows)} runs passed `extend`'s checks. `mistral` has no pre-tokenizer, so the option "
        "changes nothing there. [whole-words.csv](whole-words.csv) has the counts.",
        "\n".join(overview(rows)),
        "New tokens in Latin script change English too. Burmese gains little because NTREX's appears to be in the "
        f"Zawgyi encoding, and FLORES's is standard Unicode. In {len(short)} runs NTREX supports fewer tokens, from "
        f"{min(short):,} to {max(short):,}.",
        f"![Premiums before and after, where `{BASES[0]}`'s is over {PICTURED_ABOVE}](whole-words.svg)",
        "\n".join(table),
        "## Source",
        f"Made by `python reports/whole_words.py` with tokstat {tokstat.__version__}. Each run is:",
        f"```sh\ntokstat extend --base BASE --corpus ntrex --lang CODE --tokens {TOKENS} --whole-words -o FOLDER\n```",
        f"{catalog()['ntrex']['credit']}. {catalog()['flores']['credit']}.",
    ]
    (HERE / "whole-words.md").write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")


def main(workers: int) -> None:
    languages = list(shared_languages())
    runs = [(base, language) for base in BASES for language in languages]
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        rows = list(pool.map(measure, *zip(*runs, strict=True)))
    with (HERE / "whole-words.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    draw(rows, spoken_names(languages))
    write_page(rows, spoken_names(languages))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else min(os.cpu_count() or 1, 8))
