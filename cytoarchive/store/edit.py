"""An edit: what a command wants to be true afterwards. `derived.apply_edit` carries it out."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from cytoarchive.store.definitions import Definitions
from cytoarchive.store.derived import DerivedSample
from cytoarchive.store.indexes import Method
from cytoarchive.store.sql import Db


@dataclass(frozen=True)
class Edit:
    """What the user changes. The data that this makes stale is worked out from it."""

    definitions: Definitions | None = None  # None: they stay as they are.
    options: Mapping[str, str] = field(default_factory=dict)  # new SampleOptions as JSON, by key
    added: Sequence[DerivedSample] = ()
    removed: Collection[str] = ()  # samples' keys
    # These samples are derived again although they are not stale. A damaged one is left as it is.
    rebuilt: Collection[str] = ()
    index_method: Method | None = None  # Every index is fitted again with it.
    # It changes other tables in the same transaction, and returns any warnings.
    write: Callable[[Db], list[str]] | None = None
    renamed: Mapping[str, str] = field(default_factory=dict)  # gates' former names, by the new ones
    erase: bool = False  # What is deleted has to leave no trace in the catalog's file.
    warnings: Sequence[str] = ()
