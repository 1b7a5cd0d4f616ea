"""The upload and the watched folder, driven without a server or any waiting."""

from contextlib import closing
from io import BytesIO

from fastapi import UploadFile

from cytoarchive import InputError, PartlyRefused
from cytoarchive.ingest import inbox
from cytoarchive.preprocess.options import GivenOptions
from cytoarchive.progress import silent
from cytoarchive.results import Outcome, Report
from cytoarchive.store.store import Store
from cytoarchive.web.uploads import Uploads
from cytoarchive.web.write_routes import UploadOptions, store_uploads


def attempt(change):
    """Return a change's report, whether or not something was refused."""
    try:
        return change()
    except PartlyRefused as refused:
        return refused.report
    except InputError as error:
        return Report([Outcome("all", "refused", None, str(error))], [])


def causes(report):
    return "; ".join(outcome.detail for outcome in report.having("refused"))


def owners(lab):
    """Each tube's stated patient and diagnosis, by its number of events."""
    query = """SELECT n_events, c.patient_id, c.diagnosis
        FROM samples JOIN stored.cases c USING (case_id)"""
    return {n: (patient, diagnosis) for n, patient, diagnosis in lab.rows(query)}


class Uploader:
    def __init__(self, lab):
        self._archive = lab.archive

    def send(self, *files, sheet=None, **options):
        Store(self._archive.path, create=True)
        with closing(Uploads(self._archive.path)) as uploads:

            def save(path):
                return uploads.save(UploadFile(BytesIO(path.read_bytes()), filename=path.name))

            saved = [save(path) for path in files], sheet and save(sheet)
            return attempt(
                lambda: store_uploads(self._archive, uploads, *saved, UploadOptions(**options))
            )


class Watcher:
    def __init__(self, lab, monkeypatch, folder=None):
        monkeypatch.setattr(inbox, "settling_time", lambda path: 0)
        self._archive, self.folder = lab.archive.path, folder or lab.drive
        self.folder.mkdir(exist_ok=True)
        self.restart()

    def restart(self):
        self.inbox = inbox.Inbox(self._archive, self.folder, GivenOptions(), None)

    def take(self):
        """Take in what is there. Returns the cause of each refusal, by file."""
        self.inbox.look()
        self.report = self.inbox.take(self.inbox.look(), silent)
        return dict(self.inbox.refusals())
