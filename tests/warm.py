"""The imports that take time, for `crashes`."""

from contextlib import suppress
from importlib import import_module

for name in ("ingest", "gates", "classify", "upkeep.remove", "upkeep.backup"):
    import_module(f"cytoarchive.workflows.{name}")
for name in ("pandas", "sklearn.svm", "scipy.sparse.csgraph", "scipy.cluster.hierarchy"):
    with suppress(ImportError):
        import_module(name)
