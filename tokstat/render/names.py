"""Shortens tokenizers' names for pages and plots, which are sent to other people."""

import os
from collections.abc import Iterable
from pathlib import PurePath


def _is_local(name: str) -> bool:
    # Path.exists raises on a name that is too long.
    return PurePath(name).is_absolute() or name.startswith(("~", "./", "../")) or os.path.exists(name)  # noqa: PTH110


def without_folders(names: Iterable[str]) -> dict[str, str]:
    """Map each name to a form without private folders: a local path keeps only as many parts as make it unique."""
    parts = {name: (PurePath(name).parts if _is_local(name) else ()) or (name,) for name in names}

    def shortened(name: str) -> str:
        own = parts[name]
        for length in range(1, len(own) + 1):
            if all(other[-length:] != own[-length:] for key, other in parts.items() if key != name):
                return "/".join(own[-length:]).replace("//", "/")
        return name

    return {name: shortened(name) for name in parts}
