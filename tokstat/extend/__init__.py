"""New tokens for a language: count, learn a plan, apply it to a format, verify."""
