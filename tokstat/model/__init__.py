"""`tune` and `evaluate`. Only this package imports torch, and only once its inputs have been checked."""
