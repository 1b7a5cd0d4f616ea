"""The imports that take time, for `crashes`."""

from contextlib import suppress
from importlib import import_module

for name in ("intake.ingest", "gate.gates", "classify.training", "upkeep.remove", "upkeep.backup"):
    import_module(f"cytoarchive.workflows.{name}")
for name in ("pandas", "sklearn.svm", "scipy.sparse.csgraph", "scipy.cluster.hierarchy"):
    with suppress(ImportError):
        import_module(name)
