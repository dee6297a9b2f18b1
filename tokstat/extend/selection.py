"""Put the learned candidates in order of priority, and choose as many as were asked for."""

from bisect import bisect_left
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

from tokstat.extend.plan import needed_ids
from tokstat.tokenizer.base import NewToken


def in_order(
    tokens: Sequence[NewToken],
    uses: Mapping[int, float],
    savings: Mapping[int, float],
    first_merge: int,
    space: int | None,
) -> list[NewToken]:
    """Keep the merges in the order learned. Insert each character after its parents, ranked by the tokens it saves."""
    waiting = {token.id: token for token in tokens}
    merges = [id for id in waiting if id >= first_merge]
    falling = sorted(-uses[id] for id in merges)
    places = [(place, 0.0, id) for place, id in enumerate(merges)]
    places += [(bisect_left(falling, -saving), -saving, id) for id, saving in savings.items()]
    ordered = []
    # A letter must join its space before it can merge with what follows, as it did for the trainer.
    early = (token for token in tokens if token.id < first_merge)
    spaced = {token.parents[1]: token.id for token in early if token.parents and token.parents[0] == space}

    def take(id: int) -> None:
        if token := waiting.pop(id, None):
            for parent in token.parents or ():
                take(parent)
            if id >= first_merge and token.parents and token.parents[0] in spaced:
                take(spaced[token.parents[0]])
            ordered.append(token)

    for _, _, id in sorted(places):
        take(id)
    for token in tokens:  # a character that only a required word holds has no saving
        if token.required:
            take(token.id)
    return ordered


def words_first(ordered: Sequence[NewToken]) -> list[NewToken]:
    """Move what the required words need to the front, so that no phrase takes a part of one before it is finished."""
    words = [replace(token, required=False) if b" " in token.piece[1:] else token for token in ordered]
    needed = needed_ids(words)
    return sorted(ordered, key=lambda token: token.id not in needed)


def first_tokens(ordered: Sequence[NewToken], uses: Mapping[int, int], limit: int) -> list[NewToken]:
    """BPE: take what the required words need, and then the first tokens that were seen twice, up to `limit` in all.

    A partial character is taken only together with the whole character.
    """
    chosen = needed_ids(ordered)
    waiting = {token.id: token for token in ordered if token.id not in chosen}
    place = {token.id: (at, 0) for at, token in enumerate(ordered)}
    for token in [token for token in waiting.values() if not token.partial and uses[token.id] > 1]:
        group = [token]
        while (parents := group[0].parents) and parents[0] in waiting and waiting[parents[0]].partial:
            group.insert(0, waiting[parents[0]])
        if len(chosen) + len(group) <= limit and waiting.keys().isdisjoint(group[0].parents or ()):
            for step, member in enumerate(group, 1 - len(group)):
                chosen.add(waiting.pop(member.id).id)
                place[member.id] = (place[token.id][0], step)
    return sorted((token for token in ordered if token.id in chosen), key=lambda token: place[token.id])


def most_used(
    ordered: Sequence[NewToken], uses: Mapping[int, float], characters: Container[int], limit: int
) -> list[NewToken]:
    """Drop the least used tokens, keeping the order. Required words stay, then single characters, which words need."""
    used = [token for token in ordered if token.required or token.id in characters or token.count > 1]
    ranked = sorted(
        used,
        key=lambda token: (
            not token.required,
            token.id not in characters,
            0 if token.id in characters else -uses[token.id],
        ),
    )
    kept = {token.id for token in ranked[:limit]}
    return [token for token in used if token.id in kept or token.required]
