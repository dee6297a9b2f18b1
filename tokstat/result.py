"""What every command returns: rows for programs, views for people, and the signature."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from tokstat.escapes import encodable
from tokstat.render.views import ResultData

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, repr=False)
class Result(ResultData):
    """`rows` are JSON's `results` and CSV's lines; `details` are JSON's further keys.

    `failures` name what was asked for and could not be done, such as a tokenizer that did not load.
    `inputs` are the files that were read, which `save` does not replace. No format shows them.
    """

    inputs: Sequence[Path] = field(default=(), compare=False)

    def read_from(self, paths: Iterable[str | Path | None]) -> Self:
        """The same result, knowing more of its inputs. Names that are no local paths do no harm."""
        return replace(self, inputs=[*self.inputs, *(Path(path).absolute() for path in paths if path)])

    @cached_property
    def table(self) -> "pl.DataFrame":
        """The rows as a polars DataFrame."""
        import polars as pl

        return pl.DataFrame(encodable(self.rows), infer_schema_length=None).cast({pl.Null: pl.Float64})

    def render(self, format: str = "table") -> str:
        """The result as `table`, `json`, `csv`, `markdown` or `latex` text."""
        from tokstat.render.formats import render

        return render(self, format)

    def save(self, path: str | Path, format: str | None = None) -> None:
        """Write the result to a file, in the format that its extension implies unless one is given."""
        from tokstat.files import protect_inputs, write_file
        from tokstat.render.formats import format_of

        protect_inputs(Path(path), self.inputs)
        write_file(Path(path), self.render(format or format_of(Path(path))).encode())

    def __repr__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        from tokstat.render.formats import to_html

        return to_html(self)
