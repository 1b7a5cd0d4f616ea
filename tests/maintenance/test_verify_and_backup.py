import shutil
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from cytoarchive import Archive, InputError, PartlyRefused, StoreError


@pytest.fixture
def small(lab):
    lab.archive.add([lab.tube(f"{name}.fcs", n / 3) for n, name in enumerate("abc")])
    lab.archive.gates.import_(lab.file("a.csv", "blast\n" + "0\n1\n" * 200))
    return lab


def flip(archive, folder):
    path = min(archive.path.glob(f"{folder}/*/*"))
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    return path.relative_to(archive.path).as_posix()


def at_fault(archive):
    return {fault.item for fault in archive.verify().faults}


def test_a_flipped_byte_is_named_and_mended(small):
    archive, sound = small.archive, small.contents()
    derived = {flip(archive, "events"), flip(archive, "sketches")}
    done = small.run("verify", "archive")
    assert done.returncode == 1 and all(name in done.stdout for name in derived)
    archive.reindex()
    truth = {flip(archive, "originals"), flip(archive, "labels")}
    assert at_fault(archive) == truth
    with pytest.raises(PartlyRefused, match="run `verify`") as refused:
        archive.reindex()
    assert refused.value.report.having("rebuilt")
    archive.add(small.drive)
    archive.gates.import_(small.root / "a.csv")
    assert small.run("verify", "archive").returncode == 0
    assert {n: c for n, c in small.contents().items() if "/" in n} == {
        n: c for n, c in sound.items() if "/" in n
    }


def test_everything_derived_can_be_lost(small):
    before = small.rows("FROM neighbors ORDER BY ALL"), small.rows("FROM events ORDER BY ALL")
    for folder in ("events", "sketches"):
        shutil.rmtree(small.archive.path / folder)
    assert len(at_fault(small.archive)) == 8
    small.archive.reindex()
    assert before == (
        small.rows("FROM neighbors ORDER BY ALL"),
        small.rows("FROM events ORDER BY ALL"),
    )


@pytest.mark.parametrize(
    "damage, cause",
    [
        (
            "DELETE FROM stored.members WHERE key = (SELECT min(key) FROM stored.samples)",
            "no index",
        ),
        ("UPDATE stored.neighbors SET divergence = 2 * divergence", "not what its events give"),
        ("UPDATE stored.derived SET n_events = 7", "400 events, not 7"),
        ("DELETE FROM stored.populations", "not counted"),
    ],
)
def test_the_catalog_is_checked(small, damage, cause):
    with duckdb.connect(str(small.archive.path / "catalog.duckdb")) as db:
        db.execute(damage)
    assert any(cause in fault.cause for fault in small.archive.verify().faults)
    small.archive.reindex()
    assert small.archive.verify().faults == []


def test_a_backup_is_incremental_and_follows_removals(small):
    copy = Archive(small.root / "copy")
    assert small.archive.backup(copy.path).copied == 11
    small.archive.add(small.tube("d.fcs"))
    small.archive.remove(samples="b")
    flip(copy, "labels")
    second = small.archive.backup(copy.path)
    assert (second.copied, second.deleted) == (4, 3) and at_fault(copy) == set()
    events = small.archive.sql("FROM events ORDER BY ALL")
    shutil.rmtree(small.archive.path)
    assert copy.sql("FROM events ORDER BY ALL") == events


def test_a_backup_destroys_nothing(small):
    copy = Archive(small.root / "copy")
    small.archive.backup(copy.path)
    small.archive.add(small.tube("d.fcs"))
    with pytest.raises(InputError, match="changes that the archive lacks"):
        copy.backup(small.archive.path)
    with pytest.raises(InputError, match="holds something else"):
        small.archive.backup(small.drive)
    flip(small.archive, "originals")
    with pytest.raises(StoreError, match="no backup was made"):
        small.archive.backup(small.root / "another")
    copy.add(small.tube("e.fcs"))
    with pytest.raises(InputError, match="changes that the archive lacks"):
        small.archive.backup(copy.path)


def test_backups_and_checks_while_others_write(small):
    def write(n):
        small.archive.add(small.tube(f"{n}.fcs", values=events[n]))
        small.archive.gates.define("high", f"CD19 > {900 + n}")

    events = [small.events() for _ in range(4)]
    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(write, n) for n in range(4)]
        while not all(writer.done() for writer in writers):
            small.archive.backup(small.root / "copy")
            assert at_fault(small.archive) == at_fault(Archive(small.root / "copy")) == set()
    assert [writer.result() for writer in writers] and small.archive.info().samples == 7


def test_a_restored_archive_does_not_overwrite_a_later_backup(small):
    monday, tuesday = Archive(small.root / "monday"), Archive(small.root / "tuesday")
    small.archive.backup(monday.path)
    small.archive.annotate(small.sheet("case_id,note", "a,only here"))
    small.archive.backup(tuesday.path)
    monday.remove(samples="b")
    with pytest.raises(InputError, match="changes that the archive lacks"):
        monday.backup(tuesday.path)


def test_a_damaged_catalog_is_named_and_not_backed_up(small):
    small.archive.backup(small.root / "copy")
    path, block = small.archive.path / "catalog.duckdb", 2**18
    sound, noticed = path.read_bytes(), 0
    for at in range(3 * 4096 + 500, len(sound), 3 * block):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 255]) + sound[at + 1 :])
        try:
            small.archive.backup(small.root / "copy")
        except StoreError as error:
            noticed += 1
            assert "it is damaged" in str(error)
        assert at_fault(Archive(small.root / "copy")) == set()
    assert noticed
