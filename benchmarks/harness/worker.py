"""A child process that runs one formulation of one workload when asked, in JSON lines.

With `--fork` it imports PyTorch once and forks a worker for every socket it is sent.
"""

import contextlib
import ctypes
import gc
import importlib
import json
import os
import signal
import socket
import sys
import time
import traceback
import warnings
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from harness.spec import PEERS, WORKLOADS, Array, Rng, Tensor

# These run as PyTorch is shipped; every other peer formulation gets `keep_heap`.
STOCK = {"natural", "njt", "padded"}
SKETCH_WIDTH = 251
LIBC = ctypes.CDLL(None)


def die_with_parent() -> None:
    pr_set_pdeathsig = 1
    LIBC.prctl(pr_set_pdeathsig, signal.SIGKILL)


def keep_heap() -> None:
    """Make glibc reuse freed memory, which is what users preload tcmalloc or jemalloc for."""
    m_trim_threshold, m_mmap_max = -1, -4
    LIBC.mallopt(m_mmap_max, 0)
    LIBC.mallopt(m_trim_threshold, 2**31 - 1)


def memory_mib(field: str) -> float:
    """A figure from /proc/self/status, less the pages that are mapped program files."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return (int(status[field].split()[0]) - int(status["RssFile"].split()[0])) / 1024


def sketch(array: Array) -> dict[str, Any]:
    """A random projection. Every element counts, and L2 distances are about preserved."""
    flat = array.reshape(-1)
    rows = flat.size // SKETCH_WIDTH
    weights = np.random.default_rng(0).uniform(-0.5, 0.5, rows)
    weights += np.copysign(0.75, weights)  # Never near zero, where it would hide a row.
    body = flat[: rows * SKETCH_WIDTH].reshape(rows, SKETCH_WIDTH)
    values = np.einsum("i,ij->j", weights, body, dtype=np.float64)
    tail = flat[rows * SKETCH_WIDTH :]
    values[: tail.size] += tail
    return {"type": f"{array.dtype}{list(array.shape)}", "values": values.tolist()}


def to_numpy(output: Tensor) -> Array:
    array: Array = output if isinstance(output, np.ndarray) else output.detach().numpy()
    return array


class Worker:
    """Each public method is a request."""

    def hello(self, threads: int) -> dict[str, Any]:
        from harness.library import torch

        torch.set_num_threads(threads)
        return {"version": str(getattr(torch, "__version__", "?"))}

    def catalog(self, groups: list[str]) -> dict[str, Any]:
        for group in groups:
            importlib.import_module(f"peers.{group}")
        return {
            name: {
                "formulations": [*PEERS.get(name, {}), "natural"],
                "rounds": workload.rounds,
                "tolerance": workload.tolerance,
            }
            for group in groups
            for name, workload in WORKLOADS.items()
            if name.startswith(f"{group}.")
        }

    def machine(self) -> dict[str, Any]:
        from peers.machine import measure

        return measure()

    def build(self, name: str, formulation: str, seed: int) -> dict[str, Any]:
        if formulation not in STOCK:
            keep_heap()
        natural = formulation == "natural"
        importlib.import_module(f"{'workloads' if natural else 'peers'}.{name.partition('.')[0]}")
        self._key = [seed, zlib.crc32(name.encode())]
        self._draws = 0
        self._workload = WORKLOADS[name](self._next_rng())
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        self._baseline = memory_mib("VmRSS")
        self._runner = (
            self._workload.natural() if natural else PEERS[name][formulation](self._workload)
        )
        gc.freeze()  # A full collection of PyTorch's import-time objects is not the workload.
        return {}

    def round(self) -> dict[str, Any]:
        workload, runner = self._workload, self._runner
        seconds, work = 0.0, []
        arrays: list[Array] = []
        for _ in range(workload.steps):
            batch = workload.batch(self._next_rng())
            work.append(asdict(workload.work(batch)))
            prepared = runner.prepare(batch)
            start = time.perf_counter()
            arrays.clear()  # Freeing is timed, and so is reading: nothing can be deferred.
            arrays.extend(map(to_numpy, runner.step(prepared)))
            seconds += time.perf_counter() - start
        growth = memory_mib("VmHWM") - self._baseline
        return {
            "seconds": seconds / workload.steps,
            "work": work,
            "rss_mib": max(growth, 0.0),
            "outputs": [sketch(array) for array in runner.tidy(arrays, batch)],
        }

    def _next_rng(self) -> Rng:
        self._draws += 1
        return np.random.default_rng([*self._key, self._draws])


def serve(connection: socket.socket) -> None:
    die_with_parent()
    worker = Worker()
    stream = connection.makefile("rw")
    print(json.dumps({"pid": os.getpid()}), file=stream, flush=True)
    for line in stream:
        method, arguments = json.loads(line)
        try:
            reply = getattr(worker, method)(**arguments)
        except Exception as error:  # Whatever the library raises is a result, not a crash.
            traceback.print_exc()
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=stream, flush=True)


def fork_workers(control: socket.socket) -> None:
    die_with_parent()
    # Nothing here may run a tensor operation: an OpenMP pool does not survive fork.
    for module in ("torch", "torch._dynamo", "torch.nested._internal.ops"):
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    gc.freeze()
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as connection:
            if os.fork() == 0:
                control.close()
                try:
                    serve(connection)
                finally:
                    os._exit(0)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    (fork_workers if "--fork" in sys.argv else serve)(socket.socket(fileno=int(sys.argv[1])))
