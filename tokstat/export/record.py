"""What a checkpoint's `extension/` folder records about its new tokens."""

from dataclasses import replace
from pathlib import Path, PureWindowsPath

from tokstat.extend.plan import Plan, write_plan
from tokstat.tokenizer.hub import parse_hub_id

EXTENSION_FOLDER = "extension"

RECORD_FILE = "export.json"

RECORD_VERSION = 1


def publish_plan(plan: Plan, checkpoint: Path) -> None:
    """Write the plan into a checkpoint, which gets published. A base named by any kind of path becomes `.../NAME`."""
    name = plan.base.name
    parts = PureWindowsPath(name).parts  # this class splits at both kinds of slash
    if len(parts) > 1 and (Path(name).exists() or not parse_hub_id(name)):
        plan = replace(plan, base=replace(plan.base, name=f".../{parts[-1]}"))
    (checkpoint / EXTENSION_FOLDER).mkdir(exist_ok=True)
    write_plan(plan, checkpoint / EXTENSION_FOLDER)
