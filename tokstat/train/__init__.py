"""A new tokenizer from text in one or many languages."""
