"""Plays trials or analyses calls on Ray workers, each with cores and an engine of its own."""

from __future__ import annotations

import logging
import math
import os
import pickle
import socket
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from ipaddress import ip_address
from typing import Any, TypeVar
from urllib.parse import urlsplit

import psutil

from toolkit.analysis.bench.playing import Trial
from toolkit.analysis.bench.runner import Outcome, Runner, failed
from toolkit.analysis.setups import Setup
from toolkit.analysis.user_code import install, own_parts, sources
from toolkit.errors import InputError, ModelError, ToolkitError, require
from toolkit.models.hub import first_line
from toolkit.models.loading import PRESETS
from toolkit.models.options import EngineOptions

Job = TypeVar("Job")
Done = TypeVar("Done")

ATTEMPTS = 3  # workers that may die on one job, or in a row while starting
OBJECT_STORE_BYTES = 2**29
PATIENCE = 60.0  # seconds before saying that the cluster is busy
CONNECT_TIMEOUT = 10.0  # seconds
ONE_MACHINE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # despite its name, 0 keeps Ray on 127.0.0.1 on Linux too
ON_LOOPBACK = {ONE_MACHINE: "0", "RAY_USAGE_STATS_ENABLED": "0"}
NO_PORT = -1
QUIET = {"logging_level": logging.CRITICAL, "log_to_driver": False}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cluster:
    """Where work runs. If this process has already connected to Ray, that connection is used."""

    address: str | None = None  # ray://HOST:PORT, or on a node HOST:PORT or "auto"; None starts one here
    workers: int | None = None  # by default, as many as there are cores for
    threads: int = 2  # cores that each worker reserves, and its models use
    gpus: float | None = None  # that each worker reserves; by default one, if its models would use one

    def __post_init__(self) -> None:
        require(self.workers is None or self.workers > 0, f"workers must be 1 or more, not {self.workers}")
        require(self.threads > 0, f"threads must be 1 or more, not {self.threads}")
        gpus = float(self.gpus or 0)
        require(
            0 <= gpus < 1 or (gpus >= 1 and gpus.is_integer()),
            f"gpus must be a whole number or a share of one, not {self.gpus}",
        )


def measure_on(
    cluster: Cluster, runner: Runner, trials: Iterator[Trial], setups: Sequence[Setup]
) -> Iterator[Outcome]:
    """A sweep's outcomes, in the order they finish."""
    named = [part for setup in setups for part in own_parts(setup.models, setup.conditions)]
    work, code = partial(_measure, replace(runner, shares_memory=True)), [*named, *runner.options.score]
    for trial, outcome in map_on(cluster, work, trials, [setup.models for setup in setups], code):
        yield failed(trial.play.rows, str(outcome)) if isinstance(outcome, ToolkitError) else outcome


def _measure(runner: Runner, trial: Trial) -> Outcome:
    return runner.measure([trial])[0]


def map_on(
    cluster: Cluster,
    work: Callable[[Job], Done],
    jobs: Iterator[Job],
    engines: Sequence[EngineOptions],
    code: Sequence[object],
) -> Iterator[tuple[Job, Done | ToolkitError]]:
    """Each job as it finishes. A worker that dies is replaced, and its job is tried again.

    Each worker keeps one copy of `work`, which may load `engines`, and gets the modules of the user's `code`.
    """
    with _connected(cluster) as ray:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        cluster = replace(cluster, gpus=_count_gpus(cluster, engines, nodes))
        pool = _Pool(ray, cluster, work, jobs, sources(code))
        try:
            yield from pool.run(_count_workers(cluster, nodes))
        finally:
            pool.close()


class _Worker:
    """It takes pickles: over ray:// the head would open any other argument, without the user's code."""

    def __init__(self, code: dict[str, bytes]) -> None:
        self._folder = install(code)  # before anything that needs it is unpickled

    def start(self, work: bytes, threads: int) -> None:
        os.environ["TOOLKIT_THREADS"] = str(threads)  # read when the first model loads
        self._work = pickle.loads(work)

    def do(self, job: bytes) -> Any:
        return self._work(pickle.loads(job))

    def remove_code(self) -> None:
        self._folder.cleanup()


class _Pool:
    def __init__(
        self, ray: Any, cluster: Cluster, work: object, jobs: Iterator[Any], code: dict[str, bytes]
    ) -> None:
        self._ray, self._cluster, self._work, self._jobs, self._code = ray, cluster, work, jobs, code
        self._actor = ray.remote(num_cpus=cluster.threads, num_gpus=cluster.gpus)(_Worker)
        self._pack = import_module("ray.cloudpickle").dumps
        self._workers: list[Any] = []
        self._waiting: deque[tuple[Any, int]] = deque()  # each with the workers that it has outlived
        self._calls: dict[Any, tuple[Any, Any, int]] = {}  # a worker that is starting has no job

    def run(self, workers: int) -> Iterator[tuple[Any, Any]]:
        for _ in range(workers):
            self._start(0)
        while self._has_work() or any(job for _, job, _ in self._calls.values()):
            done, _ = self._ray.wait(list(self._calls), timeout=PATIENCE)
            if done:
                yield from self._finish(done[0])
            elif not any(job for _, job, _ in self._calls.values()):
                log.info("Waiting for %d free cores on the cluster", self._cluster.threads)

    def close(self) -> None:
        for worker in list(self._workers):
            self._dismiss(worker)

    def _dismiss(self, worker: Any) -> None:
        """Killing runs no finaliser, so a worker that is free to answer first removes the user's code."""
        if not any(worker is busy for busy, _, _ in self._calls.values()):
            with suppress(self._ray.exceptions.RayError):
                self._ray.get(worker.remove_code.remote(), timeout=CONNECT_TIMEOUT)
        self._ray.kill(worker)
        self._workers.remove(worker)

    def _has_work(self) -> bool:
        if not self._waiting and (job := next(self._jobs, None)):
            self._waiting.append((job, 0))
        return bool(self._waiting)

    def _start(self, deaths: int) -> None:
        self._workers.append(worker := self._actor.remote(self._code))
        self._calls[worker.start.remote(self._pack(self._work), self._cluster.threads)] = worker, None, deaths

    def _finish(self, call: Any) -> Iterator[tuple[Any, Any]]:
        worker, job, deaths = self._calls.pop(call)
        errors = self._ray.exceptions
        try:
            outcome = self._ray.get(call)
        except errors.RayTaskError as error:
            if isinstance(error.cause, ToolkitError):
                raise error.cause from None
            raise ModelError(f"a Ray worker failed: {first_line(error.cause)}") from error
        except errors.RayError as error:
            self._dismiss(worker)
            yield from self._replace(job, deaths + 1, error)
            return
        if self._has_work():
            following, outlived = self._waiting.popleft()
            self._calls[worker.do.remote(self._pack(following))] = worker, following, outlived
        else:
            self._dismiss(worker)  # its cores are free for others
        if job:
            yield job, outcome

    def _replace(self, job: Any, deaths: int, error: Exception) -> Iterator[tuple[Any, Any]]:
        if job is None and deaths >= ATTEMPTS:
            raise ModelError(f"Ray's workers cannot start; is the toolkit on every node? {first_line(error)}")
        log.warning("A worker died, and is being replaced")
        self._start(0 if job else deaths)
        if job and deaths < ATTEMPTS:
            self._waiting.appendleft((job, deaths))
        elif job:
            yield job, ModelError(f"{deaths} workers died on it; is memory short?")


def _count_gpus(cluster: Cluster, engines: Sequence[EngineOptions], nodes: list[dict[str, float]]) -> float:
    """Ray hides every GPU from a worker that has reserved none, and its models would quietly use the CPU."""
    named = {options.device for options in engines if options.device.startswith("cuda")}
    unplaced = (o for o in engines if o.device == "auto" and not o.url)
    free = any(o.engine not in PRESETS or o.backend == "torch" or o.trust_remote_code for o in unplaced)
    wanted = bool(named) or (free and any(node.get("GPU") for node in nodes))
    gpus = float(wanted) if cluster.gpus is None else cluster.gpus
    visible = {"cuda", *(f"cuda:{index}" for index in range(math.ceil(gpus)))} if gpus else set()
    require(
        named <= visible,
        f"a worker sees only the {gpus:g} GPUs that it reserves; use --device cuda and --gpus 1",
    )
    return gpus


def _count_workers(cluster: Cluster, nodes: list[dict[str, float]]) -> int:
    def fit(node: dict[str, float]) -> float:
        by_cores = node.get("CPU", 0) // cluster.threads
        return min(by_cores, node.get("GPU", 0) / cluster.gpus) if cluster.gpus else by_cores

    room = sum(int(fit(node)) for node in nodes)
    each = f"{cluster.threads} cores" + (f" and {cluster.gpus:g} GPUs" if cluster.gpus else "")
    if (wanted := cluster.workers or room or 1) > room:
        short = f"there is room for {room} workers of {each}, not {wanted}"
        require(cluster.address, short)
        log.warning("So far %s. The rest wait for the cluster to grow; if it cannot, ask for less.", short)
    return wanted


def local_cores() -> int:
    """Whole cores that this process may use. Two threads of one core would slow each other."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(usable, psutil.cpu_count(logical=False) or usable)


@contextmanager
def _connected(cluster: Cluster) -> Iterator[Any]:
    with _environment(
        {} if cluster.address else ON_LOOPBACK
    ):  # Ray reads it on import, and its processes too
        try:
            ray: Any = import_module("ray")
        except ImportError as error:
            raise InputError("Ray is not installed; install streaming-speech-toolkit[ray]") from error
        if ours := not ray.is_initialized():
            _connect(ray, cluster)
    try:
        yield ray
    finally:
        if ours:
            ray.shutdown()


def _connect(ray: Any, cluster: Cluster) -> None:
    if not cluster.address:
        _count_workers(cluster, [{"CPU": local_cores(), "GPU": math.inf}])  # refuse before the slow start
    try:
        if cluster.address:
            _check_reachable(cluster.address)
            ray.init(cluster.address, **QUIET)
        else:
            _start_local(ray)
    except BaseException as error:
        ray.shutdown()
        if not isinstance(error, Exception):
            raise
        on_node = cluster.address and "://" not in cluster.address
        hint = "; from outside the cluster, use ray://HOST:10001" if on_node else ""
        where = cluster.address or "this machine"
        raise InputError(f"Cannot use Ray at {where}: {first_line(error)}{hint}") from error


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying a wrong address for many minutes."""
    place = urlsplit(address if "://" in address else f"//{address}")
    if place.hostname and place.port:
        socket.create_connection((place.hostname, place.port), CONNECT_TIMEOUT).close()


def _start_local(ray: Any) -> None:
    """Start a cluster that listens on loopback and contacts no other host.

    With the dashboard and usage statistics off, Ray still starts its API server, whose first act is to ask
    three clouds' metadata addresses where it is. No switch stops that, but Ray goes on without a server whose
    port it cannot open.
    """
    require(
        ip_address(ray.util.get_node_ip_address()).is_loopback,
        f"it would listen on the network, as it was imported earlier; set {ONE_MACHINE}=0, or call ray.init",
    )
    ray.init(
        "local",
        num_cpus=local_cores(),
        include_dashboard=False,
        dashboard_port=NO_PORT,
        object_store_memory=OBJECT_STORE_BYTES,
        **QUIET,
    )


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
