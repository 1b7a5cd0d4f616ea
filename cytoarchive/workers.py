"""Run the work on each sample on this machine's cores, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cytoarchive.errors import InputError, StoreError, listed
from cytoarchive.methods.numerics.threads import Item, Result
from cytoarchive.progress import Progress, tracked

WAIT = 20  # seconds, for the scheduler and for a first worker


@dataclass(frozen=True)
class Workers:
    scheduler: str | None = None  # the address of a Dask scheduler; None works on this machine

    def each(
        self,
        what: str,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        progress: Progress,
        shared: Sequence[Path] = (),
    ) -> list[Result]:
        """Return `work` of each item, in order. Every worker must have the `shared` paths."""
        if not self.scheduler or not items:
            return tracked(what, work, items, progress)
        with _client(self.scheduler, shared) as client:
            from distributed import KilledWorker, as_completed

            # `work` is sent as a task, since scattered data would be lost if its worker died.
            sent = client.submit(_unwrap, _Wrapper(work), pure=False)
            futures = client.map(_apply, items, work=sent, pure=False)
            try:
                for done, future in enumerate(as_completed(futures, loop=client.loop), 1):
                    if future.status == "error":
                        future.result()
                    progress(what, done, len(items))
                return client.gather(futures)
            except KilledWorker as error:
                raise StoreError(
                    f"{self.scheduler}: every worker that was given one of the samples stopped; "
                    f"give the workers more memory, or run without a scheduler ({error})"
                ) from None


@dataclass(frozen=True)
class _Wrapper:
    """Hides a function from Dask, which would search a function or container for tasks."""

    work: Any


def _unwrap(wrapper: _Wrapper) -> Any:
    return wrapper.work


def _apply(item: Any, work: Callable[[Any], Any]) -> Any:
    return work(item)


@contextmanager
def _client(address: str, shared: Sequence[Path]) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs the `cluster` extra: pip install '.[cluster]'"
        ) from None
    try:
        client = Client(address, timeout=WAIT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{address}: no Dask scheduler answers there ({error}); start one, or correct the "
            "address"
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WAIT)
            setups = client.run(_setup, shared)
        except (TimeoutError, ImportError) as error:
            raise InputError(
                f"{address}: it has no worker with cytoarchive ({error}); start a worker on which "
                "cytoarchive is installed"
            ) from None
        if different := [worker for worker, setup in setups.items() if setup != _setup(shared)]:
            raise InputError(
                f"{listed(different, 3)}: a worker needs cytoarchive {version('cytoarchive')}, and "
                "must find the archive and the files under the same paths as here"
            )
        yield client


def _setup(paths: Sequence[Path]) -> tuple[str, list[bool]]:
    """Return this process's release of cytoarchive, and which of the paths it can see."""
    return version("cytoarchive"), [path.exists() for path in paths]
