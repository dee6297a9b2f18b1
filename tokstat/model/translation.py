"""Few-shot translation on parallel text, scored by sacrebleu."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from transformers import GenerationConfig

from tokstat.characters import script_of
from tokstat.corpus import Batch
from tokstat.errors import TokstatError
from tokstat.languages import language_name, scripts_of
from tokstat.measure.metrics import Row
from tokstat.model.checkpoints import Checkpoint, Network
from tokstat.model.hypotheses import Numbering
from tokstat.model.likelihood import BATCH_TOKENS, batches, padded
from tokstat.model.scores import MODEL, Outcome, Score, content_hash, score_columns, share_of
from tokstat.progress import progress
from tokstat.render.views import Column, View

_UNSPACED = {"Han", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"}
Line = tuple[str, str]


def in_script(text: str, scripts: frozenset[str]) -> bool:
    """Whether more than half of the letters are."""
    found = [script_of(character) in scripts for character in text if character.isalpha()]
    return 2 * sum(found) > len(found)


def split_examples(
    lines: Sequence[Line], tested: list[int], shots: int, seed: int, spare: Sequence[Line] = ()
) -> tuple[list[Line], list[int]]:
    """The examples, from `spare` or untested lines if there are any, and the tested lines that repeat none of them."""
    wanted, shuffled = set(tested), random.Random(seed).sample
    rest = [line for index, line in enumerate(lines) if index not in wanted]
    pools = [spare] if spare else [rest, [lines[index] for index in tested]]
    examples = list(dict.fromkeys(line for pool in pools for line in shuffled(pool, len(pool))))[:shots]
    shown = {side for example in examples for side in example}
    return examples, [index for index in tested if shown.isdisjoint(lines[index])]


def generate_lines(
    checkpoint: Checkpoint, network: Network, prompts: Sequence[list[int]], limits: Sequence[int]
) -> list[str]:
    """Each prompt's greedy continuation, up to the first newline, the end of the text or its limit in tokens."""
    vocabulary, ends = checkpoint.tokenizer.vocabulary, network.generation_config.eos_token_id
    stops = {checkpoint.end, *(ends if isinstance(ends, list) else [ends])} - {None}
    stops |= {id for id, piece in enumerate(vocabulary.pieces) if b"\n" in piece}
    spelled = {id: piece for id, piece in enumerate(vocabulary.pieces) if not vocabulary.special[id]}
    # A checkpoint's own sampling and penalties would make the models incomparable.
    network.generation_config = GenerationConfig(eos_token_id=sorted(stops), pad_token_id=checkpoint.end)  # type: ignore[no-untyped-call]
    lines = [""] * len(prompts)
    with progress(f"{checkpoint.name}, translating", len(prompts), " lines") as advance:
        for indexes in batches(list(map(len, prompts)), 8 * BATCH_TOKENS[network.device.type]):
            inputs = padded([prompts[index] for index in indexes], network.device, left=True)
            width, longest = inputs["input_ids"].shape[1], max(limits[index] for index in indexes)
            with torch.no_grad():
                generated = network.generate(**inputs, max_new_tokens=longest)
            for index, ids in zip(indexes, generated[:, width:].tolist(), strict=True):
                count = next((place + 1 for place, id in enumerate(ids) if id in stops), len(ids))
                text = b"".join(spelled.get(id, b"") for id in ids[: min(count, limits[index])])
                lines[index] = text.partition(b"\n")[0].decode(errors="replace").strip()
            advance(len(indexes))
    return lines


@dataclass(frozen=True)
class TranslationTask:
    corpus: str
    source: Batch
    target: Batch
    numberings: tuple[Numbering, Numbering]
    resampling: str
    examples: Sequence[Line]
    tested: Sequence[int]
    name = "translate"

    @cached_property
    def metrics(self) -> dict[str, Any]:
        scripts = scripts_of(self.target.language)
        # BLEU's usual tokenizer cuts at spaces, and would take a whole Thai sentence for a word.
        tokenize = "zh" if scripts == {"Han"} else "char" if scripts & _UNSPACED else "13a"
        references = [[self.target.texts[index] for index in self.tested]]
        return {"chrf": CHRF(references=references), "bleu": BLEU(tokenize=tokenize, references=references)}

    def signature(self) -> dict[str, Any]:
        lines = [(self.source.texts[index], self.target.texts[index]) for index in self.tested]
        return {
            "translate": f"{self.source.language}:{self.target.language}",
            "corpus": self.corpus,
            "corpus_hash": content_hash([self.examples, lines]),
            "shots": len(self.examples),
            "resampling": self.resampling,
            **{name: str(metric.get_signature()) for name, metric in self.metrics.items()},
        }

    def prompt(self, text: str) -> str:
        names = [language_name(side.language) for side in (self.source, self.target)]
        if names[0] == names[1]:  # two scripts of one language
            names = [self.source.language, self.target.language]
        # Line breaks within a segment would end it early.
        shown = [[" ".join(side.split()) for side in line] for line in [*self.examples, (text, "")]]
        return "\n\n".join(f"{names[0]}: {source}\n{names[1]}: {target}" for source, target in shown).rstrip()

    def _prompts(self, checkpoint: Checkpoint) -> tuple[list[list[int]], list[int]]:
        """The prompts, and the most tokens that each may be answered with: twice what its source line predicts."""
        ids, sources = checkpoint.tokenizer.ids, [self.source.texts[index] for index in self.tested]
        lengths = ids(sources).counts
        growth = len(ids([self.target.texts[index] for index in self.tested]).flat) / max(1, lengths.sum())
        prompts = [[checkpoint.start, *row] for row in ids(list(map(self.prompt, sources))).tolist()]
        return prompts, [math.ceil(2 * growth * length) + 16 for length in lengths]

    def check(self, checkpoint: Checkpoint) -> None:
        checkpoint.require_causal("--translate")
        if not checkpoint.tokenizer.keeps_spaces:
            raise TokstatError(f"{checkpoint.name}: its tokenizer spells no newlines, so it cannot follow examples.")
        prompts, limits = self._prompts(checkpoint)
        if (needed := max(map(len, prompts)) + max(limits)) > checkpoint.context:
            raise TokstatError(
                f"{checkpoint.name} reads {checkpoint.context:,} tokens at most, and the longest prompt and answer "
                f"need {needed:,}. Give {'fewer --shots' if self.examples else 'shorter lines'}."
            )

    def run(self, checkpoint: Checkpoint, network: Network) -> list[Outcome]:
        return [self.score(generate_lines(checkpoint, network, *self._prompts(checkpoint)))]

    def score(self, translations: list[str]) -> Outcome:
        documents, records = (
            None if units is None else [units[index] for index in self.tested]
            for units in (self.source.documents, self.source.records)
        )
        # These two methods are the ones that sacrebleu's own significance tests stand on.
        scores = {
            name: Score(
                np.array(metric._extract_corpus_statistics(translations, None), np.float64),
                documents,
                lambda sums, metric=metric: metric._compute_score_from_stats(sums.tolist()).score,  # type: ignore[misc]
                records,
            )
            for name, metric in self.metrics.items()
        }
        scripts = scripts_of(self.target.language)
        hits = [in_script(line, scripts) for line in translations]
        scores["target_script_rate"] = share_of(hits, documents, records)
        facts = {"source": self.source.language, "language": self.target.language, "items": len(translations)}
        return Outcome(facts, scores, translations)

    def view(self, rows: list[Row]) -> View:
        columns = [*score_columns("chrF", "chrf", ".1f", rows), *score_columns("BLEU", "bleu", ".1f", rows)]
        names = " to ".join(language_name(side.language) for side in (self.source, self.target))
        return View(
            f"{names}, {len(self.tested):,} lines of {self.corpus}",
            [MODEL, *columns, Column("in script", "target_script_rate", ".1%")],
            rows,
        )
