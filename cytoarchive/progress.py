"""Report the progress of work that takes a long time."""

from collections.abc import Callable, Sequence
from itertools import count

from cytoarchive.methods.numerics.threads import Item, Result, parallel_map

Progress = Callable[[str, int, int], None]  # what is being done, how much is done, out of how much


def silent(what: str, done: int, total: int) -> None:
    """Report nothing."""


def tracked(
    what: str, work: Callable[[Item], Result], items: Sequence[Item], progress: Progress
) -> list[Result]:
    """Return `work` of each item, in order. It uses every core, and reports each item done."""
    done = count(1)

    def step(item: Item) -> Result:
        result = work(item)
        progress(what, next(done), len(items))
        return result

    return parallel_map(step, items)
