"""gigatoken as a faster encoder, under guards that keep it from ever changing a number."""

from tokstat.fast.encoder import fast_ids, repays_start_up

__all__ = ["fast_ids", "repays_start_up"]
