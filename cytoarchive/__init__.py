"""An open archive for clinical flow cytometry: nearest cases and SQL over FCS files."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cytoarchive.archive import Archive
    from cytoarchive.errors import CytoarchiveError, InputError, QueryError, StoreError
    from cytoarchive.formats.event_table import from_array
    from cytoarchive.formats.fcs import read_fcs
    from cytoarchive.methods.classif1.estimator import Classif1
    from cytoarchive.methods.svm.estimator import SVMGate
    from cytoarchive.results import PartlyRefused

__all__ = [
    "Archive",
    "Classif1",
    "CytoarchiveError",
    "InputError",
    "PartlyRefused",
    "QueryError",
    "SVMGate",
    "StoreError",
    "from_array",
    "read_fcs",
]
_MODULES = {
    "Archive": "archive",
    "Classif1": "methods.classif1.estimator",
    "PartlyRefused": "results",
    "SVMGate": "methods.svm.estimator",
    "from_array": "formats.event_table",
    "read_fcs": "formats.fcs",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` waits for no library."""
    if name not in __all__:
        raise AttributeError(f"module 'cytoarchive' has no attribute '{name}'")
    return getattr(import_module(f"cytoarchive.{_MODULES.get(name, 'errors')}"), name)
