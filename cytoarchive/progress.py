"""How long work reports itself."""

from collections.abc import Callable, Sequence
from itertools import count

from cytoarchive.methods.numerics.threads import Item, Result, parallel_map

Progress = Callable[[str, int, int], None]  # what is being done, how much is done, out of how much


def silent(what: str, done: int, total: int) -> None:
    pass


def tracked(
    what: str, work: Callable[[Item], Result], items: Sequence[Item], progress: Progress
) -> list[Result]:
    """`work` on each item, on every core."""
    done = count(1)

    def step(item: Item) -> Result:
        result = work(item)
        progress(what, next(done), len(items))
        return result

    return parallel_map(step, items)
