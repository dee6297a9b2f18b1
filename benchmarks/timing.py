"""A command's time and peak memory."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

# A child inherits its parent's peak, so a small process in between starts the command and reports on it.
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


def run(command):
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
    return min((run(command) for _ in range(runs)), key=lambda one: one.seconds)
