"""The Python files that a model's configs name in `auto_map`. They are read as text, and never run."""

import re
from collections.abc import Iterable

from tokstat.loaders.folder import ModelFolder

_CONFIGS = ("config.json", "tokenizer_config.json", "*processor_config.json")
_RELATIVE_IMPORT = re.compile(rb"^\s*from\s+\.(\w*)\s+import\s+(\([^)]*|.*)", re.MULTILINE)


def _references(auto_map: object) -> list[str]:
    """An `auto_map` holds `module.Class`, a list of those with nulls, or a mapping to either."""
    if isinstance(auto_map, dict | list):
        items = auto_map.values() if isinstance(auto_map, dict) else auto_map
        return [reference for item in items for reference in _references(item)]
    return [auto_map] if isinstance(auto_map, str) else []


def code_files(model: ModelFolder, configs: Iterable[str] = _CONFIGS) -> list[str]:
    """The model's own modules that these configs name, with those that the modules import."""
    names = model.names(*configs)
    references = [found for name in names for found in _references(model.settings(name).get("auto_map"))]
    waiting, found = [reference.partition(".")[0] for reference in references], []
    while waiting:
        # `owner/name--module.Class` lies in another repository.
        name = f"{waiting.pop()}.py"
        if name[:-3].isidentifier() and name not in found and (path := model.file(name)):
            found.append(name)
            for module, imported in _RELATIVE_IMPORT.findall(path.read_bytes()):
                waiting += [word.decode() for word in re.findall(rb"\w+", module or imported)]
    return found


def files_named_in(model: ModelFolder, modules: Iterable[str]) -> list[str]:
    """The model's files whose names these modules hold in quotes."""
    code = b"".join(path.read_bytes() for path in model.files(*modules).values())
    return [name for name in model.names("*") if re.search(b"[\"']%b[\"']" % re.escape(name.encode()), code)]
