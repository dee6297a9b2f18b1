"""Cutting a tokenizer down to the tokens that a corpus needs."""
