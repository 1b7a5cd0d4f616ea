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
    scheduler: str | None = None

    def each(
        self,
        what: str,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        progress: Progress,
        shared: Sequence[Path] = (),
    ) -> list[Result]:
        """`work` on each item, in order. Workers must see the `shared` paths as we do."""
        if not self.scheduler or not items:
            return tracked(what, work, items, progress)
        with _client(self.scheduler, shared) as client:
            from distributed import KilledWorker, as_completed

            # As a task and not as scattered data, it is made again if its worker dies.
            sent = client.submit(_unpacked, _Packed(work), pure=False)
            futures = client.map(_apply, items, work=sent, pure=False)
            try:
                for done, future in enumerate(as_completed(futures, loop=client.loop), 1):
                    if future.status == "error":
                        future.result()
                    progress(what, done, len(items))
                return client.gather(futures)
            except KilledWorker as error:
                raise StoreError(
                    f"{self.scheduler}: one sample keeps killing workers: {error}"
                ) from None


@dataclass(frozen=True)
class _Packed:
    """Dask looks into callables and containers that it is given, but not into this."""

    work: Any


def _unpacked(packed: _Packed) -> Any:
    return packed.work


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
        raise InputError(f"{address}: no Dask scheduler answers there ({error})") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WAIT)
            views = client.run(_view, shared)
        except (TimeoutError, ImportError) as error:
            raise InputError(f"{address}: it has no worker with cytoarchive ({error})") from None
        if unlike := [worker for worker, view in views.items() if view != _view(shared)]:
            raise InputError(
                f"{listed(unlike, 3)}: a worker needs cytoarchive {version('cytoarchive')}, and "
                "the archive and the files under the same paths as here"
            )
        yield client


def _view(paths: Sequence[Path]) -> tuple[str, list[bool]]:
    return version("cytoarchive"), [path.exists() for path in paths]
