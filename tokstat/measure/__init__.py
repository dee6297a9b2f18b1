"""Counts a corpus's words and tokens, on threads or on a cluster, and computes metrics from the counts."""
