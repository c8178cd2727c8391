"""What the benchmarks share: running the command line, measuring it, and printing tables."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

COMMAND = (sys.executable, "-m", "retail_uda")


@dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: float
    """Peak resident memory."""
    output: str


def measure(*command: object, environment: dict[str, str] | None = None) -> Measured:
    # A child's peak counts from its fork, so it is started by a fresh and small interpreter, not by this one.
    starter = (
        "import os, sys, time; began = time.perf_counter(); "
        "_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0); "
        "print(time.perf_counter() - began, usage.ru_maxrss / 1000, file=open(sys.argv[1], 'w'), flush=True); "
        "sys.exit(status != 0)"
    )
    with tempfile.NamedTemporaryFile("r") as figures:
        words = [sys.executable, "-S", "-c", starter, figures.name, *map(str, command)]
        done = subprocess.run(words, capture_output=True, text=True, env=os.environ | (environment or {}))
        if done.returncode:
            raise RuntimeError(f"{' '.join(words[5:])} failed:\n{done.stderr[-2000:]}")
        seconds, megabytes = map(float, figures.read().split())
    return Measured(seconds, megabytes, done.stdout)


def run(*arguments: object) -> Measured:
    return measure(*COMMAND, *arguments)


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows))


def link_photos(paths: Iterable[str], folder: Path, prefix: str = "") -> Path:
    """A folder of links to photos, each under the name of the folder that it lies in, after `prefix`."""
    for number, path in enumerate(map(Path, paths)):
        link = folder / f"{prefix}{path.parent.name}" / f"{number}{path.suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.is_symlink():
            link.symlink_to(path.resolve())
    return folder


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def serving(*arguments: object, environment: dict[str, str] | None = None) -> Iterator[tuple[int, psutil.Process]]:
    """`retail-uda app` on a free loopback port."""
    port = free_port()
    words = [*COMMAND, "app", *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(words, env=os.environ | (environment or {})) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            else:
                raise RuntimeError("The server did not start.")
            yield port, psutil.Process(server.pid)
        finally:
            server.terminate()
