"""Runs on a Dask cluster. Each worker gets the data once, and a task is only the number of a run."""

import logging
import secrets
from collections.abc import Mapping
from concurrent.futures import CancelledError, Executor
from contextlib import suppress
from functools import partial

import densa
from densa.errors import InputError
from densa.search.sweeping.running import Deliver, run_on, run_whole
from densa.search.sweeping.runs import Run, RunOutcome

try:
    from distributed import Client, KilledWorker, Scheduler, SchedulerPlugin, WorkerPlugin, get_worker
    from distributed.cfexecutor import ClientExecutor
except ImportError:
    raise InputError("A Dask cluster needs the dask extra. Install it with: pip install 'densa[dask]'") from None

CONNECT_SECONDS = 10
_logger = logging.getLogger("densa")


class _Shipment(WorkerPlugin):  # type: ignore[misc]
    """The scheduler hands a plugin to every worker, also to one that joins later, and never takes it back.

    Scattered data would be lost with the workers that held it, or dropped by the memory manager and sent again.
    """

    def __init__(self, runs: Mapping[int, Run]) -> None:
        self.runs, self.version = runs, densa.__version__


class _Cleaner(SchedulerPlugin):  # type: ignore[misc]
    """Drops a shipment when its client goes, as one that was killed can't do so itself."""

    def __init__(self, name: str, owner: str) -> None:
        self.name, self.owner = name, owner

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self.owner:
            scheduler.remove_plugin(self.name)
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def _run_shipped(name: str, number: int) -> RunOutcome:
    """The version is checked with each run, since a worker may join at any time."""
    worker = get_worker()
    if (shipment := worker.plugins[name]).version != densa.__version__:
        raise InputError(
            f"The Dask worker {worker.name} has densa {densa.__version__}, and this sweep needs {shipment.version}. "
            "Install that on every worker."
        )
    return run_whole(shipment.runs[number])


def _connect(address: object) -> Client:
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Can't reach a Dask scheduler at {address} ({error}). Give its address, such as tcp://host:8786."
        ) from None


def run_on_cluster(cluster: object, runs: Mapping[int, Run], deliver: Deliver) -> None:
    """`cluster` is a client, a client's executor, or whatever a client can connect to."""
    if isinstance(cluster, ClientExecutor):
        _ship_and_run(cluster._client, cluster, runs, deliver)
    elif isinstance(cluster, Client):
        _ship_and_run(cluster, cluster.get_executor(), runs, deliver)
    else:
        with _connect(cluster) as client:
            _ship_and_run(client, client.get_executor(), runs, deliver)


def _ship_and_run(client: Client, executor: Executor, runs: Mapping[int, Run], deliver: Deliver) -> None:
    name, had_workers = f"densa-sweep-{secrets.token_hex(8)}", True

    def look_for_workers() -> None:
        """The sweep waits on, because a batch queue or an adaptive cluster may yet start some."""
        nonlocal had_workers
        has_workers = bool(client.nthreads())
        if had_workers and not has_workers:
            _logger.warning("The Dask cluster has no workers, so densa waits. Start some with: dask worker ADDRESS")
        had_workers = has_workers

    try:
        try:
            client.register_plugin(_Cleaner(name, client.id), name)
            client.register_plugin(_Shipment(runs), name)
        except (ImportError, AttributeError) as error:
            raise InputError(f"Dask can't load the runs ({error}). Install this densa on every machine.") from None
        run_on(executor, {number: partial(_run_shipped, name, number) for number in runs}, deliver, look_for_workers)
    except KilledWorker:
        raise InputError("One run killed several Dask workers in turn. Give them more memory.") from None
    except (CancelledError, OSError):
        raise InputError("The Dask cluster went away before the sweep ended. Start it again.") from None
    finally:
        if client.status == "running":
            with suppress(OSError, ValueError):
                client.unregister_worker_plugin(name)
                client.unregister_scheduler_plugin(name)
