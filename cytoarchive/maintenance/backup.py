"""Copy an archive as it is at one moment, while it is in use. The copy is an archive.

Files never change under their names, so only new ones are copied. The catalog goes last, and until
then the copy is the earlier backup.
"""

import shutil
from contextlib import closing, suppress
from filecmp import cmp
from functools import partial
from pathlib import Path

import duckdb

from cytoarchive.errors import InputError, StoreError, listed
from cytoarchive.methods.numerics.threads import parallel_map
from cytoarchive.progress import Progress
from cytoarchive.results import Backup
from cytoarchive.store import files
from cytoarchive.store.catalog import (
    CATALOG,
    DAMAGE,
    WAIT,
    Catalog,
    attach,
    damaged,
    memory,
    read_through,
)
from cytoarchive.store.change import JOURNAL, NAMED_FILES, journalled
from cytoarchive.store.locks import locked
from cytoarchive.store.sql import column, setting, sql_list
from cytoarchive.store.staging import INCOMING, StagingArea
from cytoarchive.store.store import Store, writer
from cytoarchive.store.views import write_no_events

TRIES = 10  # each starts from a later catalog, if a writer has replaced files meanwhile
AT_A_TIME = 500  # files are synced in the background, and then given their names
REPORTS = "reports/*.sql"
STARTED = f"{INCOMING}/backup"  # tells an unfinished backup from an archive that lost its catalog


def backup(store: Store, target: Path, progress: Progress) -> Backup:
    target = target.resolve()
    if target.is_relative_to(store.folder) or store.folder.is_relative_to(target):
        raise InputError(f"{target}: the backup and the archive must be apart")
    others = {path.name for path in target.glob("[!.]*")} - {"writer.lock", INCOMING, "lost+found"}
    if target.is_file() or (others and CATALOG not in others and not (target / STARTED).exists()):
        raise InputError(f"{target}: it holds something else; name a new folder or a backup")
    with writer(target):
        if (target / CATALOG).exists():
            _check_is_its_backup(store, Catalog(target))
        else:
            (target / INCOMING).mkdir(exist_ok=True)
            (target / STARTED).touch()
        staging, copied = StagingArea(target, {}), 0
        for _ in range(TRIES):
            names = _snapshot(store, snapshot := staging.scratch(".duckdb"))
            _journal(staging, names | _ours(target))
            n, whole = _copy_all(store, staging, sorted(names), progress)
            copied += n
            if whole:
                break
        else:
            raise StoreError(f"{store.folder}: it keeps changing; no backup was made")
        deleted = _finish(store, staging, snapshot, names)
    store.record("backup", "folder", str(target))
    return Backup(len(names), copied, deleted)


def _check_is_its_backup(store: Store, copy: Catalog) -> None:
    """Updating it deletes what the archive lacks, so it must be an earlier state of that."""
    with copy.opened() as db:
        secret = setting(db, "secret")
        known = column(db, "FROM duckdb_tables() WHERE table_name = 'history'")
        last = column(db, "SELECT arg_max(id, position) FROM stored.history") if known else [None]
    with store.reading() as db:
        if secret != setting(db, "secret"):
            raise InputError(f"{copy.folder}: it is another archive; name a new folder")
        if not db.execute("FROM stored.history WHERE id = ?", last).fetchall():
            raise InputError(
                f"{copy.folder}: it has changes that the archive lacks; name a new folder"
            )
    for path in copy.folder.glob(REPORTS):
        own = store.folder / "reports" / path.name
        if (
            own.exists()
            and path.stat().st_mtime > own.stat().st_mtime
            and not cmp(path, own, False)
        ):
            raise InputError(f"{path}: it is newer than the archive's; move it away first")


def _snapshot(store: Store, path: Path) -> set[str]:
    """Copy the catalog, check the copy, and return the files that it names."""
    with store.catalog.paused():
        shutil.copyfile(store.catalog.path, path)
        with suppress(FileNotFoundError):  # there is a log only after a crash
            shutil.copyfile(store.catalog.log, path.with_suffix(".duckdb.wal"))
    with closing(memory()) as db:
        try:
            attach(db, path, "copy", write=True)
            db.execute("USE copy")
            read_through(db, store.catalog.path)
            names = set(column(db, f"SELECT name FROM ({NAMED_FILES})"))
            db.execute("CHECKPOINT copy; USE memory; DETACH copy")
        except duckdb.Error as error:
            raise (
                damaged(store.catalog.path, error) if DAMAGE.search(str(error)) else error
            ) from None
    files.sync(path)
    return names


def _ours(folder: Path) -> set[str]:
    return {name for name in files.listed(folder) if files.NAMED.fullmatch(Path(name).name)}


def _journal(staging: StagingArea, names: set[str]) -> None:
    """After a crash, it tells these files from strays."""
    (path := staging.scratch()).write_text("\n".join(names | journalled(staging.folder)))
    files.sync(path)
    path.replace(staging.folder / JOURNAL)


def _copy_all(
    store: Store, staging: StagingArea, names: list[str], progress: Progress
) -> tuple[int, bool]:
    """How many were copied, and whether all are there. A writer may have replaced some."""
    copied, faults = 0, dict[str, str]()
    for start in range(0, len(names), AT_A_TIME):
        some = names[start : start + AT_A_TIME]
        results = dict(
            zip(some, parallel_map(partial(_copy, store.folder, staging), some), strict=True)
        )
        faults |= {name: own for name, own in results.items() if isinstance(own, str)}
        waiting = {staging.folder / n: own for n, own in results.items() if isinstance(own, Path)}
        if fault := staging.await_flushes():
            raise fault
        for target, path in waiting.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
        copied += len(waiting)
        progress("Copying", start + len(some), len(names))
    with store.reading() as db:
        lasting = column(
            db, f"SELECT name FROM ({NAMED_FILES}) WHERE name IN {sql_list(set(faults))}"
        )
    if lasting:
        causes = listed((f"{name}: {faults[name]}" for name in lasting), 3)
        raise StoreError(f"{store.folder}: {causes}; run `verify`; no backup was made")
    return copied, not faults


def _copy(source: Path, staging: StagingArea, name: str) -> Path | str | None:
    """Where the copy waits, or the fault; None if it is there. Damage is never copied."""
    target = staging.folder / name
    with suppress(OSError):
        theirs, ours = ((s.st_size, s.st_mtime_ns) for s in (target.stat(), (source / name).stat()))
        if theirs == ours:
            return None
    if not files.fault(staging.folder, name):
        return None
    try:
        shutil.copy2(source / name, path := staging.scratch())
    except FileNotFoundError:
        return files.MISSING
    return staging.flush(path) if files.matches(name, path) else files.ALTERED


def _finish(store: Store, staging: StagingArea, snapshot: Path, names: set[str]) -> int:
    """Put the catalog in place, and delete what it no longer names. Returns how much that was."""
    target = staging.folder
    write_no_events(staging.scratch(), target)
    for path in store.folder.glob(REPORTS):
        (target / "reports").mkdir(exist_ok=True)
        shutil.copy2(path, scratch := staging.scratch())
        files.sync(scratch)
        scratch.replace(target / "reports" / path.name)
    folders = {(target / name).parent for name in names}
    parallel_map(files.sync, {*folders, *(own.parent for own in folders), target})
    with locked(target / "catalog.lock", exclusive=True, wait=WAIT):
        Catalog(target).log.unlink(missing_ok=True)
        snapshot.replace(target / CATALOG)
        files.sync(target)
    for stale in (unnamed := _ours(target) - names):
        (target / stale).unlink()
    shutil.rmtree(target / INCOMING)
    return len(unnamed)
