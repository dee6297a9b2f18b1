"""Counts a corpus on every core. The encoders and numpy release the interpreter lock, and threads share tokenizers."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from threading import Event
from typing import TypeVar

from tokstat.corpus import Corpus
from tokstat.corpus.batch import BATCH_BYTES
from tokstat.measure.batch_counts import Counting, Counts, placed
from tokstat.measure.icu import IcuProcesses
from tokstat.measure.tally import add
from tokstat.own_process import encode_on_callers_threads
from tokstat.progress import progress

T = TypeVar("T")
MAX_THREADS = 16
"""More threads would only wait for the interpreter lock, and each holds a batch's arrays in memory."""


def count_on_threads(
    corpus: Corpus, counting: Counting[T], receive: Callable[[dict[str, Counts[T]]], dict[str, Counts[T]]]
) -> dict[str, Counts[T]]:
    """Sum what `receive` returns for the counts of each batch, which it gets in order."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    batches = corpus.batches()
    first = list(islice(batches, 1))
    # Text that is encoded whole gets one more thread, for when another waits for ICU.
    threads = min(cores if any(map(counting.cache_for, first)) else cores + 1, MAX_THREADS)
    if threads >= cores and (corpus.size or 0) >= 2 * threads * BATCH_BYTES:  # these keep every core busy
        encode_on_callers_threads()
    total: dict[str, Counts[T]] = {}
    waiting: deque[Future[dict[str, Counts[T]]]] = deque()
    icu, stop = IcuProcesses((threads + 1) // 2), Event()
    pool = ThreadPoolExecutor(threads, initializer=icu.serve_this_thread)
    try:
        with progress("counting", corpus.size) as advance:

            def collect() -> None:
                for language, counts in receive(waiting.popleft().result()).items():
                    total[language] = add(total.get(language), counts)
                    advance(counts.text.bytes + counts.text.segments)

            for batch, position in placed(chain(first, batches), {}):
                waiting.append(pool.submit(counting.batch, batch, position, stop))
                if len(waiting) > threads + 1:
                    collect()
            while waiting:
                collect()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        icu.close()
    return total
