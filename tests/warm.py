"""The imports that take time, for `crashes`."""

from contextlib import suppress
from importlib import import_module

for name in (
    "ingest.add",
    "populations.gates",
    "classify.training",
    "maintenance.remove",
    "maintenance.backup",
):
    import_module(f"cytoarchive.{name}")
for name in ("pandas", "sklearn.svm", "scipy.sparse.csgraph", "scipy.cluster.hierarchy"):
    with suppress(ImportError):
        import_module(name)
