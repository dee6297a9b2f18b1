"""Train a new tokenizer on text in one or many languages."""
