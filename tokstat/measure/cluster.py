"""A pass over a corpus on Dask's workers, which read their own parts of it and return counts."""

import pickle
import warnings
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from importlib.metadata import version
from threading import Lock
from typing import Any, TypeVar, cast

from tokstat.corpus import Batch, Corpus
from tokstat.corpus.part import Findings, Part
from tokstat.errors import TokstatError, require_extra
from tokstat.measure.tally import add
from tokstat.progress import progress
from tokstat.version import __version__

T = TypeVar("T")
Placed = Callable[[Iterable[Batch], Mapping[str, int]], T]

CONNECT_SECONDS = 5
WORKERS_SECONDS = 60
"""How long a scheduler may have no worker."""
PART_BYTES = (4 << 20, 512 << 20)
"""The least and the most. Between them, each thread gets about four parts."""


def map_corpus(corpus: Corpus, function: Callable[[Iterable[Batch]], T], address: str) -> T:
    """The sum, in corpus order, of `function` over the batches of each part."""
    with _connected(address) as client:
        parts = _parts(client, corpus)
        return _sum(client, corpus, partial(_unplaced, function), parts, [Counter() for _ in parts])


def map_placed(corpus: Corpus, function: Placed[T], address: str) -> T:
    """As `map_corpus`, but `function` is also told how many segments of each language come before its part.

    That takes a first pass that only reads, and it is what makes blocks and hashes equal those of a local run.
    """
    with _connected(address) as client:
        parts, befores, records = _parts(client, corpus), [Counter[str]()], Counter[str]()
        for index, found in enumerate(_in_order(client, "reading", _read, [(part,) for part in parts[:-1]]), 1):
            befores.append(befores[-1] + found.segments)
            records += found.records
            parts[index] = replace(parts[index], records_before=dict(records))
        return _sum(client, corpus, function, parts, befores)


def _unplaced(function: Callable[[Iterable[Batch]], T], batches: Iterable[Batch], before: Mapping[str, int]) -> T:
    return function(batches)


def _sum(client: Any, corpus: Corpus, function: Placed[T], parts: list[Part], befores: list[Counter[str]]) -> T:
    # Each task carries the function, tokenizers included, so no worker holds anything that its death would lose.
    packed = zlib.compress(pickle.dumps(function), 1)
    tasks = [(packed, part, dict(before)) for part, before in zip(parts, befores, strict=True)]
    total: Any = None
    findings = Findings()
    for counted, found in _in_order(client, "counting", _count, tasks):
        total, findings = add(total, counted), findings + found
    corpus.report(findings)
    result: T = total
    return result


def _read(part: Part) -> Findings:
    findings = Findings()
    deque(replace(part, reference=None).batches(findings), maxlen=0)
    return findings


_unpacking = Lock()


@lru_cache(maxsize=1)
def _unpack(packed: bytes) -> Any:
    return pickle.loads(zlib.decompress(packed))


def _count(packed: bytes, part: Part, before: Mapping[str, int]) -> tuple[Any, Findings]:
    with _unpacking:
        function = _unpack(packed)
    findings = Findings()
    return function(part.batches(findings), before), findings


def _threads(client: Any) -> int:
    return sum(client.nthreads().values())


def _parts(client: Any, corpus: Corpus) -> list[Part]:
    least, most = PART_BYTES
    share = most if corpus.size is None else corpus.size // (4 * max(1, _threads(client)))
    return corpus.parts(min(max(share, least), most))


def _in_order(client: Any, what: str, task: Callable[..., T], arguments: Sequence[tuple[Any, ...]]) -> Iterator[T]:
    """Each task's result. Only a few are ahead at any time, so memory does not follow their number."""
    waiting: deque[Any] = deque()
    with progress(what, len(arguments), "part") as advance:
        for index in range(len(arguments)):
            for ahead in arguments[index + len(waiting) : index + 3 * _threads(client) + 1]:
                # Bound, as Dask would otherwise search the arguments for tasks of its own.
                waiting.append(client.submit(partial(task, *ahead), pure=False))
            yield _result(client, waiting.popleft())
            advance(1)


def _result(client: Any, future: Any) -> Any:
    while True:
        try:
            return future.result(timeout=10)
        except TimeoutError:
            if future.done() and future.status != "finished":
                raise
            _await_workers(client)


def _await_workers(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKERS_SECONDS)
    except TimeoutError as error:
        address = client.scheduler.address
        raise TokstatError(f"the scheduler at {address} has no workers. Start some: dask worker {address}") from error


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    require_extra("cluster", "--cluster", "distributed")
    import distributed

    try:
        client = cast(Any, distributed.Client)(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise TokstatError(
            f"no Dask scheduler answers at {address}. Start one with `dask scheduler`, and give the tcp://HOST:PORT "
            "that it prints."
        ) from error
    try:
        with client, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            _await_workers(client)
            for worker, found in client.run(version, "tokstat-toolkit", on_error="return").items():
                # A worker that dies while it is asked is Dask's to replace.
                if found != __version__ and not isinstance(found, OSError):
                    raise TokstatError(
                        f"the worker at {worker} lacks tokstat {__version__}. Install it on every worker."
                    )
            yield client
    except distributed.KilledWorker as error:
        raise TokstatError("several workers died on one part of the corpus. Give each worker 2 GB or more.") from error
    except (OSError, CancelledError) as error:
        raise TokstatError(f"the run on the cluster at {address} broke off: {error}. Run it again.") from error
