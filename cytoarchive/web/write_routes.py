"""The routes that change the archive, and those that follow the changes."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from fastapi import APIRouter, File, Form, HTTPException, Query, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from cytoarchive.errors import CytoarchiveError, InputError
from cytoarchive.progress import Progress
from cytoarchive.results import PartlyRefused, Report
from cytoarchive.web.jobs import Job
from cytoarchive.web.read_routes import Strict, Text
from cytoarchive.web.service import Caller, CurrentCaller, answer
from cytoarchive.web.uploads import Uploads

if TYPE_CHECKING:
    from cytoarchive.archive import Archive

router = APIRouter(prefix="/api")

MOST_WAITING = 50  # jobs
Wait = Annotated[float, Query(ge=0, le=600, description="Seconds to wait for the job to end.")]
AS_A_JOB = {
    202: {"model": Job, "description": "Still going; follow it at /api/jobs/{id}."},
    400: {"description": "The job failed, or refused something; the rest is stored."},
}


@dataclass(frozen=True)
class UploadOptions:
    transform: str | None = None
    date_order: str | None = None
    dry_run: bool = False
    only_changes: bool = True
    reassign: bool = False


class PolygonBody(Strict):
    name: Text
    channels: tuple[Text, Text]
    corners: list[tuple[float, float]] = Field(description="On the common scale.")
    parent: Text | None = None
    sample_id: Text | None = Field(None, description="Without it: every sample, now and later.")
    scale_of: Text | None = Field(None, description="The sample that it was drawn on.")
    replace: bool = Field(False, description="Replace a gate that has this name.")


@router.post("/add", response_model=Job, responses={**AS_A_JOB})  # type: ignore[dict-item]
async def add(
    caller: CurrentCaller,
    files: Annotated[list[UploadFile], File()] = [],  # noqa: B006 - FastAPI copies it
    cases: Annotated[UploadFile | None, File()] = None,
    transform: Annotated[Literal["auto", "arcsinh", "logicle", "none"] | None, Form()] = None,
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, Form()] = None,
    dry_run: Annotated[bool, Form(description="Report what would happen; store nothing.")] = False,
    only_changes: Annotated[
        bool, Form(description="For a sheet alone: false applies every cell again.")
    ] = True,
    reassign: Annotated[
        bool, Form(description="For a sheet alone: let samples move to another patient.")
    ] = False,
    wait: Wait = 60,
) -> Response:
    """Add files of events, with a case sheet or without; a sheet alone annotates."""
    if files and (reassign or not only_changes):
        raise InputError(
            "reassign and only_changes are for a sheet that is sent without files; leave them "
            "out, or send the sheet alone"
        )
    if not files and not cases:
        raise InputError("no file was given; send files of events, a case sheet, or both")
    with ExitStack() as on_failure:
        uploads = on_failure.enter_context(closing(Uploads(caller.service.folder)))
        paths = [await run_in_threadpool(uploads.save, file) for file in files]
        sheet = await run_in_threadpool(uploads.save, cases) if cases else None
        _check_room(caller)
        on_failure.pop_all()

    options = UploadOptions(transform, date_order, dry_run, only_changes, reassign)

    def work(progress: Progress) -> Report:
        with closing(uploads):
            return store_uploads(caller.archive(progress), uploads, paths, sheet, options)

    return await _job(caller, "Upload", work, wait)


def store_uploads(
    archive: "Archive",
    uploads: Uploads,
    paths: list[Path],
    sheet: Path | None,
    options: UploadOptions,
) -> Report:
    """Add the files, or apply a sheet that came alone. Messages use the names that were sent."""
    try:
        if sheet and not paths:
            report = archive.annotate(
                sheet,
                date_order=options.date_order,
                only_changes=options.only_changes and not options.reassign,
                reassign=options.reassign,
                dry_run=options.dry_run,
            )
        else:
            report = archive.add(
                paths,
                cases=sheet,
                transform=options.transform,
                date_order=options.date_order,
                dry_run=options.dry_run,
            )
    except PartlyRefused as refused:
        report = refused.report
    except CytoarchiveError as error:
        raise type(error)(uploads.shown(str(error))) from None
    outcomes = [
        replace(o, source=uploads.shown(o.source), detail=o.detail and uploads.shown(o.detail))
        for o in report.outcomes
    ]
    return Report(outcomes, [*map(uploads.shown, report.warnings)], report.overwritten)


@router.post("/gates", response_model=Job, responses={**AS_A_JOB})  # type: ignore[dict-item]
async def draw_gate(caller: CurrentCaller, gate: PolygonBody, wait: Wait = 60) -> Response:
    """Keep a polygon as a population, which can then be searched in."""
    samples = None if gate.sample_id is None else [gate.sample_id]

    def work(progress: Progress) -> Report:
        gates = caller.archive(progress).gates
        return gates.draw(
            gate.name,
            gate.channels,
            gate.corners,
            parent=gate.parent,
            samples=samples,
            scale_of=gate.scale_of,
            replace=gate.replace,
        )

    _check_room(caller)
    return await _job(caller, f"Gate {gate.name[:80]}", work, wait)


@router.get("/jobs")
def jobs(caller: CurrentCaller) -> Response:
    """List the jobs, the latest first. Of a job's outcomes, only the refusals are given."""
    return answer(
        [
            vars(job)
            | {
                "outcomes": [asdict(o) for o in job.outcomes if o.status == "refused"],
                "overwritten": [asdict(value) for value in job.overwritten],
                "counts": Counter(outcome.status for outcome in job.outcomes),
            }
            for job in reversed(caller.service.jobs.by_id().values())
        ]
    )


@router.get("/jobs/{id}", response_model=Job)
def job(caller: CurrentCaller, id: int) -> Response:
    if found := caller.service.jobs.by_id().get(id):
        return answer(asdict(found))
    raise HTTPException(404, f"there is no job {id}")


@router.get("/watch")
def watch(caller: CurrentCaller) -> Response:
    """The watched folder: what waits, and what was refused and why. Null if none is watched."""
    return answer(caller.service.watching and caller.service.watching.status())


def _check_room(caller: Caller) -> None:
    if caller.service.jobs.waiting >= MOST_WAITING:
        raise HTTPException(429, f"{MOST_WAITING} changes are waiting already; try again later")


async def _job(
    caller: Caller, title: str, work: Callable[[Progress], Report], wait: float
) -> Response:
    job, future = await run_in_threadpool(caller.service.jobs.start, title, caller.user.name, work)
    await asyncio.wait([asyncio.wrap_future(future)], timeout=wait)
    if not future.done():
        return answer(asdict(job), 202)
    refusal = Report(job.outcomes, []).having("refused") and PartlyRefused(Report(job.outcomes, []))
    if cause := job.error or refusal:
        return answer(asdict(job) | {"detail": str(cause)}, 400)
    return answer(asdict(job))
