"""A node's side of a sweep on Ray: it does one run in its own folder, and reports each save."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import ray
from _qlambda_command import PROGRAM

from qlambda._native import __version__

RUN, SOURCES = "run", "sources"
CHUNKS, CHECKPOINT, PARTIAL = "checkpoint/chunks/", "checkpoint/state.bin", "checkpoint/partial"
JOB, OUTPUT = "job.json", "output.txt"
LAST_OF_A_SAVE = "config.toml"
POLL_SECONDS = 0.25


class File(NamedTuple):
    name: str
    contents: bytes


class Listing(NamedTuple):
    """All the files that the run now has."""

    names: list[str]


class Ending(NamedTuple):
    how: str


class Switch:
    """Tells the runs to save and stop."""

    def __init__(self) -> None:
        self.on = True

    def turn_off(self) -> None:
        self.on = False

    def is_on(self) -> bool:
        return self.on


def files_in(run: Path) -> list[str]:
    """In an order in which copying can be cut off anywhere, and still leave a whole checkpoint."""
    names = (path.relative_to(run).as_posix() for path in run.rglob("*") if path.is_file())
    kept = (name for name in names if name != PARTIAL and not name.endswith("lock"))
    return sorted(kept, key=lambda name: (name == JOB, name == CHECKPOINT))


def stamp(path: Path) -> tuple[int, ...] | None:
    with contextlib.suppress(FileNotFoundError):
        found = path.stat()
        return found.st_ino, found.st_size, found.st_mtime_ns
    return None


class Mirror:
    """Knows what the sweep has of a run's folder."""

    def __init__(self, run: Path) -> None:
        self.run = run
        self.stamps = {name: stamp(run / name) for name in files_in(run)}

    def has_news(self) -> bool:
        return self.stamps.get(LAST_OF_A_SAVE) != stamp(self.run / LAST_OF_A_SAVE)

    def changes(self) -> Iterator[File | Listing]:
        """Files are only replaced or appended to, so hard links hold a save as training goes on."""
        with tempfile.TemporaryDirectory(dir=self.run.parent) as folder:
            checkpoint, names = stamp(self.run / CHECKPOINT), files_in(self.run)
            links = {name: Path(folder, str(index)) for index, name in enumerate(names)}
            try:
                for name, link in links.items():
                    link.hardlink_to(self.run / name)
            except FileNotFoundError:
                return
            if stamp(self.run / CHECKPOINT) != checkpoint:
                return
            stamps = {name: stamp(link) for name, link in links.items()}
            for name, link in links.items():
                if stamps[name] != self.stamps.get(name):
                    yield File(name, link.read_bytes())
            self.stamps = stamps
            yield Listing(names)


def work(
    version: str, env: str, threads: int, files: dict[str, Any], switch: Any
) -> Iterator[File | Listing | Ending | None]:
    if version != __version__:
        raise RuntimeError(f"the sweep has qlambda {version}, but the node has {__version__}")
    yield None
    with tempfile.TemporaryDirectory(prefix="qlambda-") as folder:
        run, sources = Path(folder, RUN), Path(folder, SOURCES)
        sources.mkdir()
        for name, contents in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(fetch(contents))
        mirror = Mirror(run)
        command = [*PROGRAM, "work", f"--env={env}", f"--threads={threads}", str(run)]
        with (
            (run / OUTPUT).open("ab") as output,
            subprocess.Popen(
                command, bufsize=0, cwd=sources, stdin=subprocess.PIPE, stdout=output, stderr=output
            ) as worker,
        ):
            while not has_ended(worker):
                if mirror.has_news():
                    yield from mirror.changes()
                if worker.stdin and not worker.stdin.closed:
                    keep_going(worker.stdin, is_on(switch))
        yield from mirror.changes()
    yield Ending(f"exit status {worker.returncode}")


def has_ended(worker: "subprocess.Popen[bytes]") -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        worker.wait(POLL_SECONDS)
    return worker.returncode is not None


def keep_going(worker_input: IO[bytes], goes_on: bool) -> None:
    """The end of its input stops a worker. A byte lets it load libraries, as in a local sweep."""
    with contextlib.suppress(OSError):
        if goes_on:
            worker_input.write(b"\n")
        else:
            worker_input.close()


def fetch(reference: Any, timeout: float | None = None) -> Any:
    """As `ray.get`, during which Ray would lend this task's cores to another task."""
    return reference.future().result(timeout)


def is_on(switch: Any) -> bool:
    # The switch may be on a node that was lost, which is no reason to stop.
    with contextlib.suppress(ray.exceptions.RayError, TimeoutError):
        return bool(fetch(switch.is_on.remote(), POLL_SECONDS))
    return True
