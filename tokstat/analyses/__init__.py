"""The questions that users ask of a corpus and some tokenizers, each answered as a `Result`."""
