"""The `tokstat` command. Its modules parse, call the library and render; they import the library only when run."""

import gc
import io
import signal
import sys
from typing import Annotated

import typer

from tokstat.cli import catalog, compare, explain, export, extend, model, report, train
from tokstat.cli.output import printing
from tokstat.errors import TokstatError
from tokstat.escapes import printable
from tokstat.progress import NoticeHandler, log
from tokstat.version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(compare.compare)
app.command()(compare.scripts)
app.command()(explain.show)
app.command()(explain.words)
app.command()(explain.vocab)
app.command()(report.report)
app.command()(extend.extend)
app.command()(export.export)
app.command()(train.train)
app.command()(model.tune)
app.command()(model.evaluate)
app.command("list")(catalog.list_names)
app.command()(catalog.fetch)


def _print_version(asked: bool) -> None:
    if asked:
        with printing():
            print(f"tokstat {__version__}")
        raise typer.Exit


def _reuse_freed_memory() -> None:
    """Each batch frees what the next needs. Left alone, glibc hands it to the kernel, which must clear it again."""
    import ctypes

    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for setting, size in ((trim_threshold, 1 << 30), (top_pad, 64 << 20), (mmap_threshold, 32 << 20)):
            libc.mallopt(setting, size)


@app.callback(context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110})
def tokstat(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Measure what a language costs under each tokenizer, and give a model tokens for it.

    Start with: tokstat compare --lang ukr --tokenizers gemma,mistral,gpt4
    """


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit status. Errors go to standard error."""
    try:
        # On Windows typer would expand globs itself, into more arguments than an option takes.
        app(arguments, prog_name="tokstat", windows_expand_args=False)
    except SystemExit as stop:
        return int(stop.code or 0)
    except TokstatError as error:
        message = printable(str(error), keep_newlines=True)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        message = printable(f"{place}{error.strerror or error}.")
    except MemoryError:
        message = "out of memory. Use a machine with more, or less input."
    else:
        return 0
    print(f"error: {message}", file=sys.stderr)
    return 1


def _set_up_process(command: str | None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Vocabularies and offsets are millions of small objects with no cycles, which the collector would keep searching.
    gc.set_threshold(500_000)
    if command == "extend":
        gc.disable()
    if command in ("compare", "scripts"):
        _reuse_freed_memory()
    log.addHandler(NoticeHandler())
    log.propagate = False
    # A scheduler's SIGTERM and a closed terminal's SIGHUP then unwind as Ctrl-C does, and half-written folders are
    # removed. Under nohup, SIGHUP stays ignored.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))


def main() -> None:
    if sys.stdout is None:
        sys.exit("error: standard output is closed. To discard it, send it to /dev/null.")
    arguments = sys.argv[1:]
    _set_up_process(arguments[0] if arguments else None)
    sys.exit(run(arguments))
