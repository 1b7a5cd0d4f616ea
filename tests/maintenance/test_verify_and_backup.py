import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from cytoarchive import Archive, InputError, PartlyRefused, StoreError
from cytoarchive.maintenance import backup_check
from cytoarchive.store.locks import locked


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


def decay(path):
    """Flip a bit as a failing disk does, without changing the file's size or time."""
    before, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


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
    for folder in ("events", "memberships", "sketches"):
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
    with pytest.raises(InputError, match="holds something other than"):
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
        small.archive.gates.define("high", f"CD19 > {900 + n}", replace=True)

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


def test_a_small_backup_is_checked_whole_and_mended(small):
    copy = Archive(small.root / "copy")
    first = small.archive.backup(copy.path)
    assert (first.checked, first.mended) == (0, 0)
    for folder in ("originals", "events", "sketches", "labels"):
        decay(min(copy.path.glob(f"{folder}/*/*")))
    assert len(at_fault(copy)) == 4
    second = small.archive.backup(copy.path)
    assert (second.checked, second.mended, second.copied) == (first.files, 4, 4)
    assert at_fault(copy) == set() and small.archive.backup(copy.path).mended == 0


@pytest.fixture
def large(small, monkeypatch):
    """An archive whose backup is checked in four runs."""
    monkeypatch.setattr(backup_check, "PARTS", 4)
    monkeypatch.setattr(backup_check, "LEAST_BYTES", 1)
    small.archive.backup(small.root / "copy")
    return small


def test_a_large_backup_is_checked_in_turn_while_files_come_and_go(large):
    copy = Archive(large.root / "copy")
    originals = list(copy.path.glob("originals/*/*"))
    for path in originals:
        decay(path)
    runs = []
    for n in range(4):
        large.archive.add(large.tube(f"new{n}.fcs"))
        if n:
            large.archive.remove(samples=f"new{n - 1}")
        runs.append(large.archive.backup(copy.path))
    assert sum(run.mended for run in runs) == len(originals) and at_fault(copy) == set()
    assert min(run.checked for run in runs) < runs[0].files / 2


def test_runs_that_fail_still_move_the_check_on_and_remember_damage(large):
    copy = Archive(large.root / "copy")
    paths = list(copy.path.glob("*/*/*"))
    for path in paths:
        decay(path)

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shutil, "copyfile", interrupt)
        for _ in range(4):
            with pytest.raises(KeyboardInterrupt):
                large.archive.backup(copy.path)
    assert large.archive.backup(copy.path).mended == len(paths) and at_fault(copy) == set()


def test_a_file_that_is_damaged_on_both_sides_fails_every_run(large):
    copy = Archive(large.root / "copy")
    for archive in (large.archive, copy):
        decay(min(archive.path.glob("originals/*/*")))
    with pytest.raises(StoreError, match="no backup was made"):
        for _ in range(4):
            large.archive.backup(copy.path)
    for _ in range(3):
        with pytest.raises(StoreError, match="no backup was made"):
            large.archive.backup(copy.path)
    large.archive.add(large.drive)
    assert large.archive.backup(copy.path).mended == 1 and at_fault(copy) == set()


@pytest.mark.parametrize("damage", ["zeroed", "cut", "emptied", "deleted", "version", "blocks"])
def test_a_damaged_catalog_in_the_copy_is_mended(small, damage):
    copy = Archive(small.root / "copy")
    small.archive.backup(copy.path)
    small.archive.add(small.tube("d.fcs"))
    path = copy.path / "catalog.duckdb"
    content = bytearray(path.read_bytes())
    if damage == "blocks":
        for at in range(3 * 4096 + 500, len(content), 2**18):
            content[at] ^= 255
    elif damage == "version":
        content[13] ^= 255
    else:
        content = {"zeroed": bytes(len(content)), "cut": content[:20_000]}.get(damage, b"")
    path.write_bytes(content)
    if damage == "deleted":
        path.unlink()
    assert small.archive.backup(copy.path).mended == 1
    assert at_fault(copy) == set() and copy.info().samples == 4


@pytest.mark.parametrize("history", ["written to", "another archive's", "later"])
def test_a_damaged_catalog_is_kept_if_it_may_hold_other_changes(small, history):
    source, copy = small.archive, Archive(small.root / "copy")
    source.backup(copy.path)
    if history == "written to":
        copy.add(small.tube("d.fcs"))
    elif history == "later":
        small.archive.backup((source := Archive(small.root / "earlier")).path)
        small.archive.add(small.tube("d.fcs"))
        small.archive.backup(copy.path)
    else:
        (source := Archive(small.root / "other")).add(small.tube("d.fcs"))
    (copy.path / "catalog.duckdb").write_bytes(b"damaged")
    before = set(copy.path.rglob("*"))
    with pytest.raises(InputError, match="catalog cannot be read"):
        source.backup(copy.path)
    assert set(copy.path.rglob("*")) == before


def test_a_reader_needs_no_lock_file_in_a_folder_that_it_cannot_write(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    with locked(tmp_path / "catalog.lock", exclusive=False, wait=1):
        assert list(tmp_path.iterdir()) == []
