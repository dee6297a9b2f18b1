"""The steps of `extend`: sample the corpus, learn a plan, write the extended tokenizer, and verify it."""
