import os
import signal

import pytest
from distributed import LocalCluster

from cytoarchive import Archive, InputError
from cytoarchive import workers as cluster

VIEWS = "events", "neighbors", "embedding", "populations", "features"


def test_a_cluster_gives_the_same_though_a_worker_dies(lab):
    tubes = [lab.tube(f"s{n}.fcs", n / 20) for n in range(24)] + [lab.file("drive/bad.fcs", "x")]
    labels = lab.file(
        "s0.csv", "blast\n" + "".join(f"{int(v > 1000)}\n" for v in lab.events()[:, 2])
    )

    def build(archive):
        with pytest.raises(InputError, match="bad.fcs"):
            archive.add(tubes)
        archive.gates.import_(labels)
        archive.gates.train("svm", labels="blast")
        archive.reindex()
        return [archive.sql(f"FROM {view} ORDER BY ALL") for view in VIEWS]

    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, **options) as local:
        doomed = [local.workers[0].pid]

        def progress(what, done, total):
            if done == 8 and doomed:
                os.kill(doomed.pop(), signal.SIGKILL)

        on_cluster = Archive(
            lab.root / "on_cluster", progress=progress, scheduler=local.scheduler_address
        )
        assert build(on_cluster) == build(lab.archive) and not doomed
        new = lab.tube("new.fcs").relative_to(lab.root)
        done = lab.run("add", "on_cluster", new, "--scheduler", local.scheduler_address)
        assert done.stdout == "1 added\n", done.stderr
    assert on_cluster.verify().faults == []


def test_no_scheduler(lab, monkeypatch):
    monkeypatch.setattr(cluster, "WAIT", 0.2)
    with pytest.raises(InputError, match="no Dask scheduler answers"):
        Archive(lab.archive.path, scheduler="nonsense://here").add(lab.tube("a.fcs"))
