"""Copy an archive as it is at one moment, while it is in use. The copy is an archive.

A file never changes under its name, so only new files are copied, and those that are damaged in the
copy. The catalog is replaced last, and until then the copy is the earlier backup.
"""

import filecmp
import shutil
import stat
from collections.abc import Set
from functools import partial
from pathlib import Path

import duckdb

from cytoarchive.errors import DamageError, InputError, StoreError, listed
from cytoarchive.maintenance.backup_check import BackupCheck
from cytoarchive.methods.numerics.threads import parallel_map
from cytoarchive.progress import Progress
from cytoarchive.results import Backup
from cytoarchive.store import files, snapshots
from cytoarchive.store.catalog import CATALOG, WAIT, Catalog
from cytoarchive.store.change import JOURNAL, journalled
from cytoarchive.store.locks import BusyError, locked
from cytoarchive.store.snapshots import Snapshot
from cytoarchive.store.staging import INCOMING, StagingArea
from cytoarchive.store.store import Store, writer
from cytoarchive.store.views import write_no_events

TRIES = 10  # Each starts from a later catalog, if a writer has replaced files meanwhile.
AT_A_TIME = 500  # This many files are synced in the background, and then given their names.
REPORTS = "reports/*.sql"
STARTED = f"{INCOMING}/backup"  # It tells an unfinished backup from an archive without a catalog.


def backup(store: Store, target: Path, progress: Progress) -> Backup:
    """Make `target` a copy of the archive, or check the earlier copy there and update it."""
    target = target.resolve()
    _check_folder(store, target)
    with writer(target):
        copy, staging = Catalog(target), StagingArea(target, {})
        catalog_is_damaged = False
        if copy.path.exists() or copy.backup_mark.exists():
            catalog_is_damaged = _check_earlier_catalog(store, copy)
            _check_reports(store, target)
        else:
            (target / INCOMING).mkdir(exist_ok=True)
            (target / STARTED).touch()
        check = BackupCheck.load(staging)
        checked = check.run(store.folder, _archive_files(target), progress)
        snapshot, copied = _copy_files(store, staging, check.damaged, progress)
        mended = len(check.damaged & snapshot.files)
        check.damaged.clear()
        check.save()
        _copy_reports(store, staging)
        _replace_catalog(staging, snapshot)
        deleted = _delete_unneeded(target, snapshot)
    store.record("backup", "folder", str(target))
    if catalog_is_damaged:
        checked, mended = checked + 1, mended + 1
    return Backup(
        files=len(snapshot.files), copied=copied, deleted=deleted, checked=checked, mended=mended
    )


def _check_folder(store: Store, target: Path) -> None:
    """Refuse a target that overlaps the archive, or that is neither empty nor an archive."""
    if target.is_relative_to(store.folder) or store.folder.is_relative_to(target):
        raise InputError(
            f"{target}: the backup and the archive must be apart, with neither inside the other"
        )
    others = {path.name for path in target.glob("[!.]*")} - {"writer.lock", INCOMING, "lost+found"}
    signs_of_a_backup = (target / CATALOG, target / STARTED, Catalog(target).backup_mark)
    if target.is_file() or (others and not any(path.exists() for path in signs_of_a_backup)):
        raise InputError(
            f"{target}: it holds something other than a backup; name a new folder or a backup"
        )


def _check_earlier_catalog(store: Store, copy: Catalog) -> bool:
    """Refuse a copy that is not an earlier state of the archive, since updating it deletes files.

    Returns whether the copy's catalog is damaged.
    """
    state = None
    try:
        state = snapshots.catalog_state(copy)
        snapshots.check_for_damage(copy)
        is_damaged = False
    except BusyError:
        raise
    except (StoreError, duckdb.Error):
        is_damaged = True
    if state is None:
        if not snapshots.has_change(store.catalog, _marked_change(copy)):
            raise InputError(
                f"{copy.folder}: its catalog cannot be read, and it may be another archive or hold "
                "changes that this archive lacks; name a new folder"
            )
    elif state.secret != snapshots.catalog_state(store.catalog).secret:
        raise InputError(f"{copy.folder}: it is another archive; name a new folder")
    elif not snapshots.has_change(store.catalog, state.last_change):
        raise InputError(f"{copy.folder}: it has changes that the archive lacks; name a new folder")
    return is_damaged


def _marked_change(copy: Catalog) -> str | None:
    """Return the last change that was backed up, unless the copy has been written to since."""
    if not copy.backup_mark.is_file():
        return None
    return copy.backup_mark.read_text(encoding="ascii", errors="replace")


def _check_reports(store: Store, target: Path) -> None:
    """Refuse to overwrite a report that was edited in the copy."""
    for copied in target.glob(REPORTS):
        original = store.folder / "reports" / copied.name
        if (
            original.exists()
            and copied.stat().st_mtime > original.stat().st_mtime
            and not filecmp.cmp(copied, original, shallow=False)
        ):
            raise InputError(
                f"{copied}: it is newer than the archive's file of that name; move it out of the "
                "backup first"
            )


def _archive_files(folder: Path) -> set[str]:
    """List the files that have names of the archive's making. Others are left alone."""
    return {name for name in files.listed(folder) if files.NAMED.fullmatch(Path(name).name)}


def _copy_files(
    store: Store, staging: StagingArea, damaged: Set[str], progress: Progress
) -> tuple[Snapshot, int]:
    """Take a snapshot of the catalog, and copy the files that the snapshot names.

    Returns the snapshot and the number of files copied.
    """
    copied: set[str] = set()
    for _ in range(TRIES):
        snapshot = snapshots.take_snapshot(store.catalog, staging.scratch(".duckdb"))
        present = _archive_files(staging.folder)
        _write_journal(staging, present | snapshot.files)
        wanted = snapshot.files - (present - damaged) - copied
        faults = _copy_in_batches(store.folder, staging, sorted(wanted), progress)
        copied |= wanted - faults.keys()
        if not faults:
            return snapshot, len(copied)
        # A fault does not matter if a writer has replaced the file since the snapshot.
        if needed := snapshots.still_needed(store.catalog, set(faults)):
            causes = listed((f"{name}: {faults[name]}" for name in needed), 3)
            raise StoreError(f"{store.folder}: {causes}; run `verify`; no backup was made")
    raise StoreError(
        f"{store.folder}: the archive keeps changing, so no backup was made; try again later"
    )


def _write_journal(staging: StagingArea, names: set[str]) -> None:
    """List the files that may come or go, so that `verify` does not report them after a crash."""
    _write_durably(staging, JOURNAL, "\n".join(names | journalled(staging.folder)))


def _write_durably(staging: StagingArea, name: str, text: str) -> None:
    scratch = staging.scratch()
    scratch.write_text(text)
    files.sync(scratch)
    scratch.replace(staging.folder / name)


def _copy_in_batches(
    source: Path, staging: StagingArea, names: list[str], progress: Progress
) -> dict[str, str]:
    """Copy the files, and return the fault of each one that is missing or damaged in `source`."""
    faults = {}
    for start in range(0, len(names), AT_A_TIME):
        batch = names[start : start + AT_A_TIME]
        results = parallel_map(partial(_stage, source, staging), batch)
        if write_error := staging.await_flushes():
            raise write_error
        for name, result in zip(batch, results, strict=True):
            if isinstance(result, DamageError):
                faults[name] = str(result)
            else:
                (staging.folder / name).parent.mkdir(parents=True, exist_ok=True)
                result.replace(staging.folder / name)
        progress("Copying", start + len(batch), len(names))
    return faults


def _stage(source: Path, staging: StagingArea, name: str) -> Path | DamageError:
    """Copy one file to the staging area, and check it there, so that damage is never passed on."""
    try:
        path = _writable_copy(source / name, staging)
    except FileNotFoundError:
        return DamageError(files.MISSING)
    return staging.flush(path) if files.matches(name, path) else DamageError(files.ALTERED)


def _writable_copy(path: Path, staging: StagingArea) -> Path:
    """Copy a file with its time and permissions. Its owner may write it, as syncing can require."""
    scratch = staging.scratch()
    shutil.copy2(path, scratch)
    if not (mode := scratch.stat().st_mode) & stat.S_IWUSR:
        scratch.chmod(mode | stat.S_IWUSR)
    return scratch


def _copy_reports(store: Store, staging: StagingArea) -> None:
    for path in store.folder.glob(REPORTS):
        (staging.folder / "reports").mkdir(exist_ok=True)
        scratch = _writable_copy(path, staging)
        files.sync(scratch)
        scratch.replace(staging.folder / "reports" / path.name)


def _replace_catalog(staging: StagingArea, snapshot: Snapshot) -> None:
    """Make the copied files durable, and then put the snapshot in place of the earlier catalog."""
    target, copy = staging.folder, Catalog(staging.folder)
    write_no_events(staging.scratch(), target)
    folders = {(target / name).parent for name in snapshot.files}
    parallel_map(files.sync, {*folders, *(folder.parent for folder in folders), target})
    with locked(target / "catalog.lock", exclusive=True, wait=WAIT):
        # The mark goes first, so that it never names an earlier state than the catalog holds.
        _write_durably(staging, copy.backup_mark.name, snapshot.last_change)
        copy.log.unlink(missing_ok=True)
        snapshot.path.replace(copy.path)
        files.sync(target)


def _delete_unneeded(target: Path, snapshot: Snapshot) -> int:
    """Delete the files that the new catalog does not name, and return their number."""
    unneeded = _archive_files(target) - snapshot.files
    for name in unneeded:
        (target / name).unlink()
    shutil.rmtree(target / INCOMING)
    return len(unneeded)
