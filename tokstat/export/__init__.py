"""A plan and its base model, as a Hugging Face checkpoint that is ready to train. Nothing here imports torch.

Beside the checkpoint's usual files, the folder `extension/` holds:

- `plan.json`: the plan. `read_plan(checkpoint / "extension")` gives the new ids, their base pieces and `.replacing`.
- `export.json`: `version`, `model` (a Hub id or a folder's name), `revision`, `init`, `seed`, `tied`, `replacing`,
  `base_rows`, `rows`, `tensors` (those with a row for each token) and `modules` (the same, as PEFT names them).
- `new_rows.safetensors`: `ids`, `input`, and where the model has them `output` and `bias`.
- `peft-rows/` and `peft-lora/`: PEFT configs that train the new rows, alone or with LoRA.
"""
