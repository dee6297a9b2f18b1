"""Keep only the new tokens that the base's library really makes, and makes in the way that the plan states."""

import re
from dataclasses import replace

from tokstat.extend.plan import Plan
from tokstat.extend.target import Target
from tokstat.tokenizer.base import Tokenizer


class Reachable:
    def __init__(self, base: Tokenizer, target: Target) -> None:
        self.base = base
        # Some base tokens, such as hundreds of Llama 3's, are reached by no merge until a new token completes them.
        # The trainer knows nothing of that, so a new token that holds one may be built from other parts than its own.
        pieces = base.plain_pieces().values() if base.merges_any_parts else ()
        others = [piece for piece in pieces if "Latin" in target.scripts or not piece.isascii()]
        found = zip(others, base.encode_pieces(others) if others else (), strict=True)
        unreached = [re.escape(piece) for piece, ids in found if len(ids) > 1]
        self._holds_unreached = re.compile(b"|".join(unreached)).search if unreached else None

    def __call__(self, plan: Plan) -> tuple[Plan, Tokenizer]:
        """Drop the other tokens and those merged from them. Return the plan, and the base extended by it."""
        while plan.tokens:
            tokenizer = plan.apply(self.base)
            spelled = tokenizer.encode_pieces([token.piece for token in plan.tokens])
            dropped = self._built_otherwise(plan, tokenizer)
            for token, ids in zip(plan.tokens, spelled, strict=True):
                if ids != [token.id] or (self.base.algorithm == "bpe" and not dropped.isdisjoint(token.parents or ())):
                    dropped.add(token.id)
            if not dropped:
                return plan, tokenizer
            plan = replace(plan, tokens=tuple(token for token in plan.tokens if token.id not in dropped))
        return plan, self.base

    def _built_otherwise(self, plan: Plan, tokenizer: Tokenizer) -> set[int]:
        """A tokenizer.json lists only a token's `parents`, so it could not make these tokens."""
        holds = self._holds_unreached
        if not (doubtful := [token for token in plan.tokens if holds and token.parents and holds(token.piece)]):
            return set()
        pieces, merges = tokenizer.vocabulary.pieces, tokenizer.last_merges([token.piece for token in doubtful])
        found = zip(doubtful, merges, strict=True)
        return {token.id for token, merge in found if merge != [pieces[id] for id in token.parents or ()]}
