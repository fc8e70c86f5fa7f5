"""Runs on a Dask cluster. Each worker gets the data once, and a task is only the number of a run."""

import secrets
from collections.abc import Mapping
from concurrent.futures import CancelledError, Executor
from contextlib import suppress
from functools import partial

from densa.errors import InputError
from densa.search.sweeping.running import Deliver, run_on, run_whole
from densa.search.sweeping.runs import Run, RunOutcome

try:
    from distributed import Client, KilledWorker, WorkerPlugin, get_worker
    from distributed.cfexecutor import ClientExecutor
except ImportError:
    raise InputError("A Dask cluster needs the dask extra. Install it with: pip install 'densa[dask]'") from None

CONNECT_SECONDS = 10


class _Shipment(WorkerPlugin):  # type: ignore[misc]
    """The scheduler hands a plugin to every worker, also to one that joins later, and never takes it back.

    Scattered data would be lost with the workers that held it, or dropped by the memory manager and sent again.
    """

    def __init__(self, runs: Mapping[int, Run]) -> None:
        self.runs = runs


def _run_shipped(name: str, number: int) -> RunOutcome:
    return run_whole(get_worker().plugins[name].runs[number])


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
    name = f"densa-sweep-{secrets.token_hex(8)}"
    try:
        try:
            client.register_plugin(_Shipment(runs), name)
        except ImportError as error:
            raise InputError(f"A Dask worker can't load the runs ({error}). Install this densa on every one.") from None
        run_on(executor, {number: partial(_run_shipped, name, number) for number in runs}, deliver)
    except KilledWorker:
        raise InputError("One run killed several Dask workers in turn. Give them more memory.") from None
    except (CancelledError, OSError):
        raise InputError("The Dask cluster went away before the sweep ended. Start it again.") from None
    finally:
        if client.status == "running":
            with suppress(OSError, ValueError):
                client.unregister_worker_plugin(name)
