"""What tuning did to English and to the script's other languages: the text to measure, and the base's scores on it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from tokstat.corpus import Batch, Corpus
from tokstat.corpus.named import Named
from tokstat.errors import TokstatError
from tokstat.export.origin import Origin
from tokstat.export.row_map import Change, new_pieces
from tokstat.extend.neighbours import ENGLISH, on_flores_or_sample
from tokstat.extend.plan import Plan
from tokstat.languages import scripts_of
from tokstat.measure.metrics import Row
from tokstat.model.checkpoints import Checkpoint, open_checkpoint
from tokstat.model.inference import Model
from tokstat.model.settings import DEFAULT_CONTEXT
from tokstat.model.tasks import Outcome, bits_per_byte
from tokstat.model.training_text import TrainingText
from tokstat.progress import notice
from tokstat.store import sample_lines

NEIGHBOURS = 5
NEIGHBOUR_SEGMENTS = 20
_TOKENS_SEEN = 1_000_000


def _lines(corpus: Named, languages: Sequence[str], count: int) -> list[list[str]]:
    if corpus.family == "sample":  # its other lines are replayed
        return [sample_lines(language)[1::2][:count] for language in languages]
    return corpus.spread(languages, count) if languages else []


def other_languages(
    student: Checkpoint, change: Change | None, corpus: Corpus, text: TrainingText, segments: int
) -> list[Batch]:
    """Return English and the neighbours most at risk, without the languages that the held-out text has.

    A neighbour shares a script with the new tokens or the training text. It is at risk by the share of its tokens that
    are new or, if none is, that the training text has.
    """
    trained = {row["language"] for row in text.shares}
    scripts = set(change.scripts) if isinstance(change, Plan) else {name for one in trained for name in scripts_of(one)}
    skipped = {batch.language for batch in text.held_out} | (trained if corpus.public else set())
    changing = np.array(list(new_pieces(change)) or np.unique(text.stream[:_TOKENS_SEEN]))
    # A part of a character says nothing of the language.
    changing = np.setdiff1d(changing, student.tokenizer.vocabulary.partial.nonzero()[0])

    def choose(named: Named) -> list[Batch]:
        codes = [code for code in named.languages if code not in (*skipped, ENGLISH) and scripts & scripts_of(code)]
        lines = dict(zip(codes, _lines(named, codes, min(segments, NEIGHBOUR_SEGMENTS)), strict=True))
        risk = {code: np.isin(student.tokenizer.ids(lines[code]).flat, changing).mean() for code in codes}
        chosen = {code: lines[code] for code in sorted(codes, key=lambda code: -risk[code])[:NEIGHBOURS]}
        english = {} if ENGLISH in skipped else {ENGLISH: _lines(named, [ENGLISH], segments)[0]}
        return [Batch(code, texts, named.title) for code, texts in (english | chosen).items()]

    return on_flores_or_sample(choose)


def open_base(student: Checkpoint, origin: Origin, typed: str | None) -> Checkpoint | None:
    """Open the model to compare with. None means the student before tuning."""
    if typed:
        student.require("--base", "causal")  # a masked-token loss does not compare tokenizers
        (base := open_checkpoint(typed)).require("--base", "causal")
        return base
    if student.kind != "causal" or not origin.changes:
        return None
    cause = "this machine has no record of where it is"
    try:
        if origin.location:
            (base := open_checkpoint(origin.location)).require("a comparison", "causal")
            base.shards  # noqa: B018 (this finds or downloads the weights)
            return base
    except TokstatError as error:
        cause = str(error).rstrip(".")
    notice(
        f"the result is compared with {student.name} before tuning, since its base {origin.model} cannot be opened "
        f"({cause}). To compare with the base, name it with --base."
    )
    return None


@dataclass(frozen=True)
class Reference:
    """The scores that the tuned model is compared with."""

    name: str
    """`base`, or `before tuning`."""
    batches: Sequence[Batch]
    outcomes: Sequence[Outcome]

    @classmethod
    def of(cls, name: str, model: Model, batches: Sequence[Batch]) -> "Reference":
        return cls(name, batches, [bits_per_byte(model, batch, DEFAULT_CONTEXT) for batch in batches])

    @classmethod
    def of_base(cls, base: Checkpoint, batches: Sequence[Batch], device: torch.device) -> "Reference":
        """Load the base, score it and let it go, so that it is never in memory beside the student."""
        return cls.of("base", Model(base, base.load(device)), batches)

    def compare(self, model: Model, known: Sequence[Outcome], trained: Collection[str], seed: int) -> list[Row]:
        """Return a row for each language. `known` has the model's outcomes on the first batches."""
        outcomes = [*known, *(bits_per_byte(model, batch, DEFAULT_CONTEXT) for batch in self.batches[len(known) :])]
        rows = []
        for batch, before, after in zip(self.batches, self.outcomes, outcomes, strict=True):
            old, new = before.row(before, seed), after.row(before, seed)
            rows.append(
                {
                    "language": batch.language,
                    "corpus": batch.source,
                    "segments": len(batch.texts),
                    "trained": batch.language in trained,
                    "reference": self.name,
                    "reference_bits_per_byte": old["bits_per_byte"],
                    "bits_per_byte": new["bits_per_byte"],
                    "change": new["bits_per_byte"] / old["bits_per_byte"] - 1 if old["bits_per_byte"] else None,
                    "p_value": new["bits_per_byte_p_value"],
                    "lossy": old["lossy"] or new["lossy"],
                }
            )
        return rows
