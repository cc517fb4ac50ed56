"""A sweep's side of a Ray cluster: it sends each run's folder out, and keeps it up to date."""

import logging
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePath
from typing import Any

from qlambda._native import BadOutput, __version__, is_file, write_atomically

try:
    import ray
except ModuleNotFoundError as error:
    raise BadOutput(f'--ray needs Ray: {error} (qlambda\'s extra "ray" installs it)') from None

from qlambda import _ray_node as node

POLL_SECONDS = 0.05


class Cluster:
    def __init__(self, address: str) -> None:
        if address.strip() in ("", "local") or "://" in address:
            raise BadOutput(f"--ray takes a running cluster's HOST:PORT or auto, not `{address}`")
        # On the main thread, Ray would take over the signals on which the sweep saves.
        with ThreadPoolExecutor(1) as thread:
            options: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
            try:
                thread.submit(ray.init, address, **options).result()
            except (OSError, ValueError, RuntimeError) as error:
                raise BadOutput(f"cannot reach a Ray cluster at {address}: {error}") from None
        self.switch: Any = ray.remote(num_cpus=0, max_restarts=-1)(node.Switch).remote()
        self.work: Any = ray.remote(max_retries=0)(node.work)

    def cores(self) -> int:
        return int(ray.cluster_resources().get("CPU", 1))

    def start(self, run: Path, env: str, threads: int, memory: float) -> "Attempt":
        env, sources = portable(env)
        # With no checkpoint, other files are the remains of a first save that did not arrive.
        is_saved = (run / node.CHECKPOINT).exists()
        names = node.files_in(run) if is_saved else [node.JOB, node.OUTPUT]
        sources |= {f"{node.RUN}/{name}": run / name for name in names if (run / name).exists()}
        files = {name: ray.put(path.read_bytes()) for name, path in sources.items()}
        # A task that asks for more than any node has would wait for ever.
        nodes = [each["Resources"] for each in ray.nodes() if each["Alive"]]  # type: ignore[no-untyped-call]
        cores, most = (max(each.get(kind, 0) for each in nodes) for kind in ("CPU", "memory"))
        task = self.work.options(num_cpus=min(threads, cores or 1), memory=int(min(memory, most)))
        return Attempt(run, task.remote(__version__, env, threads, files, self.switch), self.switch)


def portable(env: str) -> tuple[str, dict[str, Path]]:
    """The environment's name on a node, and the files that it needs there."""
    if is_file(env):
        name = PurePath(env).name
        return name, {f"{node.SOURCES}/{name}": Path(env)}
    here, files = Path.cwd(), {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        path, top = Path(file if isinstance(file, str) else ""), name.partition(".")[0]
        if path == here / f"{top}.py" or (path.is_relative_to(here / top) and top != "qlambda"):
            files[f"{node.SOURCES}/{path.relative_to(here).as_posix()}"] = path
    return env, files


class Attempt:
    def __init__(self, run: Path, messages: Any, switch: Any) -> None:
        self.run, self.messages, self.switch = run, messages, switch
        self.has_begun = False

    def poll(self, should_stop: bool) -> str | None:
        """Takes in the next message, and says how the worker ended once it has."""
        if should_stop and not self.has_begun:
            ray.cancel(self.messages)
            return "stopped"
        if should_stop:
            self.switch.turn_off.remote()
        try:
            if not self.messages.next_ready():
                time.sleep(POLL_SECONDS)
                return None
            message = ray.get(next(self.messages))
        except ray.exceptions.RayTaskError as error:
            raise BadOutput(f"a node of the cluster failed: {error.cause!r}") from None
        except (ray.exceptions.RayError, StopIteration) as error:
            return type(error).__name__
        self.has_begun = True
        match message:
            case node.File(name, contents):
                self.replace(name, contents)
            case node.Listing(names):
                for name in set(node.files_in(self.run)) - set(names):
                    if name.startswith(node.CHUNKS):
                        (self.run / name).unlink()
            case node.Ending(how):
                return how
        return None

    def replace(self, name: str, contents: bytes) -> None:
        path = self.run / name
        if not path.resolve().is_relative_to(self.run.resolve()):
            raise BadOutput(f"a node sent `{name}`, which is outside the run")
        (self.run / node.CHUNKS).mkdir(parents=True, exist_ok=True)
        write_atomically(path, self.run / node.PARTIAL, contents)
