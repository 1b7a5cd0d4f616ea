"""Copy an archive as it is at one moment, while it is in use. The copy is an archive.

Files never change under their names, so only new ones are copied. The catalog goes last, and until
then the copy is the earlier backup.
"""

import shutil
from contextlib import closing, suppress
from pathlib import Path

from cytoarchive.errors import InputError, StoreError, listed
from cytoarchive.progress import Progress, tracked
from cytoarchive.results import Backup
from cytoarchive.store import audit, files
from cytoarchive.store.catalog import CATALOG, WAIT, Catalog, attach, memory
from cytoarchive.store.change import JOURNAL, NAMED_FILES, journalled
from cytoarchive.store.locks import locked
from cytoarchive.store.sql import Db, among, column, literal, setting
from cytoarchive.store.store import Store, writer
from cytoarchive.store.workshop import INCOMING, Workshop

TRIES = 10  # each starts from a later catalog, if a writer has replaced files meanwhile
MARK = "backed_up_at"  # in the copy's settings: its STATE when it was made
STATE = f"""SELECT count(*) || ' ' || coalesce(max(logged_at), '1970-01-01') FROM stored.audit
    WHERE action NOT IN {among([*audit.EXPORTS, "migrate"])}"""


def backup(store: Store, target: Path, progress: Progress) -> Backup:
    target = target.resolve()
    if target.is_relative_to(store.folder) or store.folder.is_relative_to(target):
        raise InputError(f"{target}: the backup and the archive must be apart")
    others = {path.name for path in target.glob("[!.]*")} - {"writer.lock", INCOMING, "lost+found"}
    if target.is_file() or (others and CATALOG not in others and not (target / JOURNAL).exists()):
        raise InputError(f"{target}: it holds something else; name a new folder or a backup")
    with writer(target):
        if (target / CATALOG).exists():
            _check_is_its_backup(store, Catalog(target))
        workshop, copied = Workshop(target, {}, remote=True), 0
        for left in reversed(range(TRIES)):
            names = _snapshot(store, snapshot := workshop.scratch(".duckdb"))
            _journal(workshop, names | files.listed(target))
            results = tracked(
                "Copying", lambda n: _copy(store.folder, workshop, n), sorted(names), progress
            )
            copied += results.count(True)
            faults = {
                n: r for n, r in zip(sorted(names), results, strict=True) if isinstance(r, str)
            }
            if not faults:
                break
            with store.reading() as db:
                lasting = column(
                    db, f"SELECT name FROM ({NAMED_FILES}) WHERE name IN {among(set(faults))}"
                )
            if lasting or not left:
                causes = listed((f"{name}: {faults[name]}" for name in lasting), 3)
                raise StoreError(
                    f"{store.folder}: {causes or 'it keeps changing'}; no backup was made"
                )
        deleted = _finish(store, workshop, snapshot, names)
    store.record("backup", "folder", str(target))
    return Backup(len(names), copied, deleted)


def _check_is_its_backup(store: Store, copy: Catalog) -> None:
    """Updating it deletes what the archive lacks, so it must hold nothing that would be lost."""
    with copy.opened() as db:
        secret, mark, state = setting(db, "secret"), setting(db, MARK), column(db, STATE)[0]
        keys = column(db, "SELECT key FROM stored.samples")
    with store.reading() as db:
        since = f"logged_at >= {literal(state.partition(' ')[2])}"
        causes = {
            "it is another archive": secret != setting(db, "secret"),
            "it is no backup, or has been changed since it was made": mark != state,
            "it is later than the archive": state.split(" ", 1)[1]
            > column(db, STATE)[0].split(" ", 1)[1],
            "it has samples that the archive has lost": (
                column(db, f"FROM {among(keys)} EXCEPT SELECT key FROM stored.samples")
                and not column(db, f"FROM stored.audit WHERE action = 'remove' AND {since}")
            ),
        }
    for cause in filter(causes.get, causes):
        raise InputError(f"{copy.folder}: {cause}; name a new folder")


def _snapshot(store: Store, path: Path) -> set[str]:
    """Copy the catalog, and return the files that the copy names."""
    with store.catalog.paused():
        shutil.copyfile(store.catalog.path, path)
        with suppress(FileNotFoundError):  # there is a log only after a crash
            shutil.copyfile(store.catalog.log, path.with_suffix(".duckdb.wal"))
    with closing(memory()) as db:
        attach(db, path, "copy", write=True)
        db.execute("USE copy")
        _mark(db)
        names = set(column(db, f"SELECT name FROM ({NAMED_FILES})"))
        db.execute("CHECKPOINT copy; USE memory; DETACH copy")
    files.sync(path)
    return names


def _mark(db: Db) -> None:
    db.execute(f"""
        DELETE FROM stored.settings WHERE name = '{MARK}';
        INSERT INTO stored.settings SELECT '{MARK}', ({STATE})
    """)


def _journal(workshop: Workshop, names: set[str]) -> None:
    """After a crash, it tells these files from strays."""
    (path := workshop.scratch()).write_text("\n".join(names | journalled(workshop.folder)))
    workshop.flush(path).replace(workshop.folder / JOURNAL)


def _copy(source: Path, workshop: Workshop, name: str) -> bool | str:
    """Whether it had to be copied, or else the fault. Damage is never copied."""
    target = workshop.folder / name
    with suppress(OSError):
        theirs, ours = ((s.st_size, s.st_mtime_ns) for s in (target.stat(), (source / name).stat()))
        if theirs == ours:
            return False
    if not files.fault(workshop.folder, name):
        return False
    try:
        shutil.copy2(source / name, path := workshop.scratch())
    except FileNotFoundError:
        return files.MISSING
    if not files.matches(name, path):
        return files.ALTERED
    target.parent.mkdir(parents=True, exist_ok=True)
    workshop.flush(path).replace(target)
    return True


def _finish(store: Store, workshop: Workshop, snapshot: Path, names: set[str]) -> int:
    """Put the catalog in place, and delete what it no longer names. Returns how much that was."""
    target = workshop.folder
    reports = (path.relative_to(store.folder) for path in store.folder.glob("reports/*.sql"))
    for name in (Path(files.NO_EVENTS), *reports):
        (target / name).parent.mkdir(exist_ok=True)
        workshop.flush(shutil.copyfile(store.folder / name, workshop.scratch())).replace(
            target / name
        )
    folders = {(target / name).parent for name in names}
    for folder in {*folders, *(own.parent for own in folders), target / "events", target}:
        files.sync(folder)
    with locked(target / "catalog.lock", exclusive=True, wait=WAIT):
        Catalog(target).log.unlink(missing_ok=True)
        snapshot.replace(target / CATALOG)
        files.sync(target)
    for stale in (unnamed := files.listed(target) - names):
        (target / stale).unlink()
    shutil.rmtree(target / INCOMING)
    return len(unnamed)
