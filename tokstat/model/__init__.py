"""Training and scoring language models, for `tune` and `evaluate`.

Only this package imports torch, which takes seconds. `held_out`, `process`, `saves`, `settings` and `task_inputs`
can be imported without it, so that the commands can refuse bad input at once.
"""
