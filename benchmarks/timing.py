"""What the benchmarks share: one way to measure a process, and the place of the public data.

To measure another checkout of tokstat with the same script, put its folder on PYTHONPATH.
"""

import compileall
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

# -P keeps the working folder off the import path, where it would come before PYTHONPATH.
TOKSTAT = (sys.executable, "-P", "-m", "tokstat")
# A child's peak memory starts at its parent's, so a small process in between starts the command and reports on it.
_WATCHER = """
import os, sys
_, status, usage = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[2], sys.argv[2:]), 0)
os.write(int(sys.argv[1]), f"{usage.ru_utime + usage.ru_stime} {usage.ru_maxrss}".encode())
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    output: str

    @property
    def cost(self):
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} s of CPU, {self.peak_megabytes:,.0f} MB"

    def json(self):
        return json.loads(self.output)


@cache
def _compile(release):
    """Write the bytecode, as an installer does. With PYTHONDONTWRITEBYTECODE, no run would."""
    for package in (Path(find_spec("tokstat").origin).parent, *([Path(release, "tokstat")] if release else [])):
        compileall.compile_dir(package, quiet=1)


def run(command):
    """Run a command and measure it. If it fails, exit with its error output."""
    _compile(os.environ.get("TOKSTAT_RELEASE"))
    reader, writer = os.pipe()
    watched = [sys.executable, "-S", "-c", _WATCHER, str(writer), *map(str, command)]
    start = time.perf_counter()
    done = subprocess.run(watched, capture_output=True, encoding="utf-8", pass_fds=[writer])
    seconds = time.perf_counter() - start
    os.close(writer)
    with os.fdopen(reader) as report:
        cpu_seconds, peak = map(float, report.read().split())
    if done.returncode:
        sys.exit(done.stderr)
    return Run(seconds, cpu_seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, done.stdout)


def best_of(runs, command):
    """Run a command several times, and return the fastest run."""
    return min((run(command) for _ in range(runs)), key=lambda one: one.seconds)


def side_by_side(rounds, *commands):
    """Run the commands in turn, several times. Return the round in which the first two have their median ratio.

    A shared machine's speed changes from minute to minute, so only runs of one round are compared.
    """
    done = sorted((list(map(run, commands)) for _ in range(rounds)), key=lambda one: one[0].seconds / one[1].seconds)
    return done[len(done) // 2]


def in_release(command):
    """Return the command as the checkout that TOKSTAT_RELEASE names would run it, or None if that is not set."""
    if not (folder := os.environ.get("TOKSTAT_RELEASE")):
        return None
    if not Path(folder, "tokstat", "__main__.py").is_file():
        sys.exit("error: set TOKSTAT_RELEASE to the folder of another checkout of tokstat.")
    return ["env", f"PYTHONPATH={Path(folder).resolve()}", *command]


def run_tokstat(*arguments):
    """Run and measure a tokstat command that prints JSON."""
    return run([*TOKSTAT, *arguments, "--format", "json"])


def public_data():
    """Return the folder of public corpora, and make tokstat read FLORES, NTREX and OpenAI's rank files from it."""
    if not os.environ.get("TOKSTAT_TEST_DATA"):
        sys.exit("error: set TOKSTAT_TEST_DATA to the folder of public data that docs/development.md describes.")
    folder = Path(os.environ["TOKSTAT_TEST_DATA"]).resolve()
    os.environ["TOKSTAT_MIRROR"] = str(folder / "mirror")
    return folder
