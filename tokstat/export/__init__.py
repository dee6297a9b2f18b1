"""Turning a plan and its base model into a Hugging Face checkpoint that is ready to train, without torch."""
