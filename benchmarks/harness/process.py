"""Starting workers and talking to them."""

import contextlib
import json
import os
import signal
import socket
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")  # They would override its choice of kernels.


class WorkerError(Exception):
    """The worker raised, died or ran out of time."""


class Child:
    """A worker. It is stopped between requests, so its idle threads cannot spin on a core."""

    def __init__(self, connection: socket.socket, timeout: float) -> None:
        connection.settimeout(timeout)
        self._connection = connection
        self._replies = connection.makefile("r")
        self._pid = int(self._read()["pid"])

    def call(self, method: str, **arguments: Any) -> dict[str, Any]:
        self._signal(signal.SIGCONT)
        try:
            with contextlib.suppress(ConnectionError):  # `_read` reports a dead worker.
                self._connection.sendall(json.dumps([method, arguments]).encode() + b"\n")
            return self._read()
        finally:
            self._signal(signal.SIGSTOP)

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        with contextlib.suppress(OSError):
            self._connection.recv(1)  # Wait for the end, or its clean-up slows the next round.
        self._replies.close()
        self._connection.close()

    def _signal(self, number: int) -> None:
        # Workers are reaped only when the race is over, so the id cannot have been reused.
        with contextlib.suppress(ProcessLookupError):
            os.kill(self._pid, number)

    def _read(self) -> dict[str, Any]:
        try:
            line = self._replies.readline()
        except TimeoutError:
            raise WorkerError("timed out") from None
        except ConnectionError:
            line = ""
        if not line:
            raise WorkerError("the process died (--verbose shows its output)")
        reply: dict[str, Any] = json.loads(line)
        if "error" in reply:
            raise WorkerError(reply["error"])
        return reply


class Launcher:
    """Makes workers for one library under one Python."""

    def __init__(self, python: str, library: str, threads: int, timeout: float, verbose: bool):
        self.library = library
        self.version = "?"
        self._python, self._threads, self._timeout = python, threads, timeout
        self._output = None if verbose else subprocess.DEVNULL
        self._processes: list[subprocess.Popen[bytes]] = []
        inherited_path = None if library == "torch" else os.getenv("PYTHONPATH")
        self._environment = {k: v for k, v in os.environ.items() if k not in UNSET} | {
            "RACE_LIBRARY": library,
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), inherited_path])),
            "PYTHONSAFEPATH": "1",
            "OMP_NUM_THREADS": str(threads),
            "MKL_NUM_THREADS": str(threads),
            "OPENBLAS_NUM_THREADS": str(threads),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
        }
        # PyTorch takes seconds to import and is known to be safe to fork straight afterwards.
        self._forker = self._spawn("--fork") if library == "torch" else None

    def start(self) -> Child:
        if self._forker is None:
            connection = self._spawn()
        else:
            connection, theirs = socket.socketpair()
            with theirs, contextlib.suppress(ConnectionError):
                socket.send_fds(self._forker, [b"."], [theirs.fileno()])
        child = Child(connection, self._timeout)
        try:
            self.version = child.call("hello", threads=self._threads)["version"]
        except WorkerError:
            child.close()
            raise
        return child

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait()

    def _spawn(self, *flags: str) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [self._python, "-m", "harness.worker", str(theirs.fileno()), *flags],
                pass_fds=[theirs.fileno()],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
            )
        self._processes.append(process)
        return ours
