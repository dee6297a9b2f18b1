"""Print the core dependencies pinned at their lower bounds, as a requirements file."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
for requirement in project["dependencies"]:
    if ">=" not in requirement.partition(";")[0]:
        raise SystemExit(f"{requirement} has no lower bound")
    print(requirement.replace(">=", "==", 1))
