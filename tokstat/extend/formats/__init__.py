"""One module a file format: it applies a plan, and restates the tokenizer as a tokenizer.json."""
