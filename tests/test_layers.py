"""Every import in the package points down the layers of docs/architecture.md, also inside functions."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "tokstat").rglob("*.py")
}
ENTRY_POINTS = ("tokstat", "tokstat.__main__")


def layers():
    """The first column of the table under "Layers", as {part: depth}."""
    section = (ROOT / "docs" / "architecture.md").read_text("utf-8").split("## Layers")[1].split("\n## ")[0]
    cells = re.findall(r"(?m)^\| (`[^|]+)\|", section)
    return {part: depth for depth, cell in enumerate(cells) for part in re.findall(r"`(\w+)(?:/|\.py)`", cell)}


def imports(path):
    """The package's modules that a file imports, anywhere in it."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            members = [f"{node.module}.{alias.name}" for alias in node.names]
            names |= {member if member in MODULES else node.module for member in members}
    return names & MODULES.keys()


def part(module):
    return module.split(".")[1]


def test_the_table_names_every_part():
    assert set(layers()) == {part(module) for module in MODULES if module not in ENTRY_POINTS}


def test_a_part_imports_only_parts_below_it():
    depth = layers()
    upward = [
        f"{module} imports {imported}"
        for module, path in MODULES.items()
        if module not in ENTRY_POINTS
        for imported in imports(path)
        if imported in ENTRY_POINTS or (part(imported) != part(module) and depth[part(imported)] <= depth[part(module)])
    ]
    assert upward == []


def test_no_modules_import_each_other_in_a_circle():
    TopologicalSorter({module: imports(path) for module, path in MODULES.items()}).prepare()  # raises CycleError
