"""From a batch and its encoding to counts, and from counts to metrics. Nothing here reads or writes."""
