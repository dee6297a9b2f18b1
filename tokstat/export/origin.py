"""Where a checkpoint came from and what has been done to it since. The model card is written from this record."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self, get_args

from tokstat import store
from tokstat.errors import TokstatError
from tokstat.export.extension_folder import EXTENSION_FOLDER, RECORD_FILE
from tokstat.export.gguf import Gguf, Status
from tokstat.export.token_counts import token_view
from tokstat.languages import UNKNOWN_LANGUAGE
from tokstat.measure.metrics import Row
from tokstat.progress import notice
from tokstat.render.formats import markdown_table
from tokstat.tokenizer.configs import write_json
from tokstat.tokenizer.model_folder import CARD_FILE, ModelFolder

ORIGIN_FILE = f"{EXTENSION_FOLDER}/origin.json"
ORIGIN_VERSION = 1
_FORMAT = "tokstat origin"


@dataclass(frozen=True)
class Origin:
    model: str
    """The base's Hub id, or the name of its folder."""
    revision: str | None = None
    """The commit, for a base on the Hub."""
    cache_key: str | None = None
    """For a base in a folder: the key under which this machine's cache has its path."""
    license: dict[str, str] = field(default_factory=dict)
    """The entries of the base's card whose keys begin with `license`."""
    languages: list[str] = field(default_factory=list)
    """As the Hub writes them."""
    changes: list[str] = field(default_factory=list)
    """A sentence for each thing that tokstat did, in order."""
    trained: list[str] = field(default_factory=list)
    """The value of `--train` in each run of `tune`."""
    token_counts: list[Row] = field(default_factory=list)
    """What the latest change of vocabulary did to the length of some text."""
    gguf: Gguf | None = None
    """None if tokstat has not changed the tokenizer, or has no record of how."""

    @property
    def location(self) -> str | None:
        """The name or path under which this machine can open the base."""
        return f"{self.model}@{self.revision}" if self.revision else store.recall_path(self.cache_key)

    def then(self, change: str, languages: Iterable[str] = (), **facts: Any) -> Self:
        """Return the record with one more change. `languages` are tokstat's codes, such as `ukr_Cyrl`."""
        known = list(dict.fromkeys([*self.languages, *hub_codes(languages)]))
        return replace(self, changes=[*self.changes, change], languages=known, **facts)

    def write(self, checkpoint: Path) -> None:
        write_json(checkpoint / ORIGIN_FILE, {"format": _FORMAT, "version": ORIGIN_VERSION, **asdict(self)})
        if self.gguf:
            self.gguf.write_script(checkpoint)


def hub_codes(languages: Iterable[str]) -> list[str]:
    """Spell languages as the Hub does: by two letters where ISO 639-1 has them, and else by three."""
    from langcodes import Language

    codes = (language.partition("_")[0] for language in languages)
    return [str(Language.get(code).prefer_macrolanguage().language) for code in codes if code != UNKNOWN_LANGUAGE]


def _card_facts(model: ModelFolder) -> dict[str, Any]:
    """Read the licence and the languages from the metadata of a model's card."""
    from huggingface_hub import metadata_load

    try:
        stated = (metadata_load(path) if (path := model.file(CARD_FILE)) else None) or {}
    except Exception as error:  # noqa: BLE001 (the Hub, the decoder and the YAML parser each have their own)
        cause = str(error).partition("\n")[0]
        notice(f"the card of {model.name} cannot be read, so the new card will state no licence. Cause: {cause}")
        return {}

    def words(value: Any) -> list[str]:
        items = value if isinstance(value, list) else [value]
        # YAML reads Norwegian's code as false.
        return ["no" if item is False else item for item in items if item is False or isinstance(item, str)]

    license = {
        key: found[0] for key in ("license", "license_name", "license_link") if (found := words(stated.get(key)))
    }
    return {"license": license, "languages": words(stated.get("language"))}


def _are_texts(values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(value, str) for value in values)


def _read(model: ModelFolder) -> Origin:
    stored, place = model.settings(ORIGIN_FILE), f"{model.name}: its {ORIGIN_FILE}"
    if (stored.pop("format", None), stored.pop("version", None)) != (_FORMAT, ORIGIN_VERSION):
        raise TokstatError(f"{place} is not of version {ORIGIN_VERSION}. Update tokstat, or remove that file.")
    try:
        found = replace(Origin(**stored), gguf=stored["gguf"] and Gguf(**stored["gguf"]))
        gguf = found.gguf or Gguf("converts")
        keys = [gguf.known_hash or "", found.cache_key or ""]  # one goes into a script, and one into a path
        texts = [found.model, found.revision or "", *found.license.values()]
        is_valid = gguf.status in get_args(Status) and all(re.fullmatch("[0-9a-f]*", key) for key in keys)
        is_valid &= all(_are_texts(part) for part in (texts, found.languages, found.changes, found.trained))
        if not is_valid:
            raise TypeError
        if found.token_counts:
            markdown_table(token_view(found.token_counts))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise TokstatError(f"{place} is damaged. Run `tokstat export` again, or remove that file.") from error
    return found


def origin_of(model: ModelFolder) -> Origin:
    """Return the record of a checkpoint that tokstat wrote. Any other model is its own base."""
    if model.names(ORIGIN_FILE):
        return _read(model)
    if isinstance(base := (record := model.settings(f"{EXTENSION_FOLDER}/{RECORD_FILE}")).get("model"), str):
        revision = record.get("revision")  # release 0.1 recorded no more than this
        return Origin(base, revision if isinstance(revision, str) else None, changes=["Added new tokens."])
    if model.repository:
        return Origin(model.repository, model.revision, **_card_facts(model))
    folder = model.folder.resolve()
    return Origin(folder.name, cache_key=store.remember_path(folder), **_card_facts(model))
