"""What the app's pages may ask for. Each route is a line or two around a function of the other modules."""

import io
import json
import shutil
import tempfile
import zipfile
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import count, filterfalse
from pathlib import Path
from threading import Event
from typing import Any

from flask import Blueprint, Response, abort, current_app, request, send_file, send_from_directory
from pydantic import TypeAdapter
from werkzeug.local import LocalProxy
from werkzeug.wsgi import FileWrapper

from mosformer.app import analysis, editing, exports, groups, imports, recordings, regrouping
from mosformer.app.cases import Case, Track, queues, read_case, read_cases
from mosformer.app.database import Database, StudyFolder
from mosformer.app.phases import TypedPhase, published_phases, read_phases, shown_classes, write_phases
from mosformer.app.playback import Playlists
from mosformer.app.tasks import Report, Tasks
from mosformer.app.training import Trainer, describe_training
from mosformer.datasets.recordings import as_unicode
from mosformer.errors import InputError
from mosformer.report.wording import NOT_A_DEVICE
from mosformer.study.review import PAGES

Json = dict[str, Any]
# A browser has only six connections, and a video that it has stopped reading would hold one of them.
_MOST_BYTES_OF_VIDEO, _SECONDS_OF_VIDEO, _LARGEST_INDEX_BYTES = 2**22, 8, 2**24
_BYTES_AT_ONCE = 2**18  # The usual 8 kB would take longer to send than to decode.


@dataclass
class OpenStudy:
    folder: StudyFolder
    trainer: Trainer
    playlists: Playlists
    tasks: Tasks = field(default_factory=Tasks)
    quit: Event = field(default_factory=Event)

    def measure(self) -> None:
        self.tasks.start("measure", partial(recordings.measure_all, self.folder, self.playlists.look_ahead))


routes = Blueprint("study", __name__, static_folder="static")
study: OpenStudy = LocalProxy(lambda: current_app.extensions["study"])  # type: ignore[assignment]


def _sent(name: str, kind: Any) -> Any:
    return TypeAdapter(kind).validate_python(request.get_json().get(name))


def _asked(name: str, kind: Any) -> Any:
    return TypeAdapter(kind).validate_python(request.args.get(name))


def _uploaded() -> tuple[Path, list[Path]]:
    """Store the files that were sent under their own names, which tell their format and their operation."""
    study.folder.cache.mkdir(exist_ok=True)
    place, files = Path(tempfile.mkdtemp(prefix=".partial-", dir=study.folder.cache)), []
    for upload in request.files.getlist("files"):
        if not (name := Path(upload.filename or ".").name).startswith(".") and name:
            # They lie together where they can, since that is how a correction is known to have been saved again.
            file = next(filterfalse(Path.exists, (place / str(number) / name for number in count())))
            file.parent.mkdir(exist_ok=True)
            upload.save(file)
            files.append(file)
    return place, files


@routes.get("/")
def page() -> Response:
    return routes.send_static_file("index.html")


@routes.get("/editor/<name>")
def editor_file(name: str) -> Response:
    return send_from_directory(PAGES, name)


@routes.get("/study")
def overview() -> Json:
    with study.folder.reading() as db:
        cases = read_cases(db)
        return {
            "name": as_unicode(study.folder.path.name),
            "path": as_unicode(str(study.folder.path)),
            "phases": shown_classes(db),
            "published": db.setting("published"),
            "operations": [case.as_row(request.args.get("reviewer", "")) for case in cases],
            "queues": queues(cases),
            "training": describe_training(db, cases),
            "group_columns": db.setting("group_columns", []),
            "covers": db.setting("covers", []),
            "exports": exports.list_exports(study.folder, db),
            "disclaimer": NOT_A_DEVICE,
        }


@routes.get("/activity")
def activity() -> Json:
    """Say what goes on in the background. `changes` differs whenever the database does."""
    tasks = [{**asdict(task), "result": None} for task in study.tasks.latest()]
    changes = str(study.folder.file.stat().st_mtime_ns)  # To open the file would be to drop SQLite's locks on it.
    return {"training": study.trainer.look(), "tasks": tasks, "changes": changes}


@routes.get("/tasks/<int:id>")
def task(id: int) -> Json:
    if id not in study.tasks:
        raise InputError("The app was started again meanwhile. Please try once more.")
    return asdict(study.tasks[id])


@routes.post("/quit")
def quit() -> Json:
    study.quit.set()
    return {}


@routes.get("/published")
def published() -> list[Json]:
    return published_phases()


@routes.post("/phases")
def set_phases() -> Json:
    with study.folder.writing() as db:
        if [list(each) for each in read_phases(db)] != _sent("was", list[list[Any]]):
            raise InputError("The phases were changed in another tab meanwhile. Reload the page to see them.")
        write_phases(db, _sent("phases", list[TypedPhase]))
        db.set_setting("published", _sent("published", str | None))
    return {}


@routes.post("/folders")
def browse() -> Json:
    return recordings.browse(study.folder, str(_sent("path", Any) or ""))


@routes.post("/proposals")
def propose() -> Json:
    top = Path(str(_sent("path", Any))).expanduser().resolve()
    return asdict(study.tasks.start("proposal", partial(recordings.propose, study.folder, top)))


@routes.post("/operations")
def add_operations() -> Json:
    folder, measure, grouped = study.folder, study.measure, _sent("operations", list[recordings.Grouped])

    def work(report: Report) -> int:
        recordings.add_operations(folder, grouped, report)
        measure()
        return len(grouped)

    return asdict(study.tasks.start("addition", work))


@routes.get("/missing")
def missing() -> Json:
    return {str(case.id): absence for case in recordings.read(study.folder) if (absence := case.absence(study.folder))}


@routes.post("/operations/<int:id>/removal")
def take_out(id: int) -> Json:
    with study.folder.writing() as db:
        regrouping.take_out(db, id)
    return {}


@routes.post("/imports")
def import_files() -> Json:
    reviewer = TypeAdapter(editing.Reviewer).validate_python(request.form["reviewer"])
    found = imports.Import(study.folder, reviewer, json.loads(request.form.get("options", "{}")))
    is_trial, (place, files) = "trial" in request.form, _uploaded()

    def work(report: Report) -> Json:
        try:
            found.read(files, report)
        finally:
            shutil.rmtree(place)
        return {**found.apply(is_trial), "options": list(imports.OPTIONS.items())}

    return asdict(study.tasks.start("import", work))


def _standing(db: Database, id: int, track: Track) -> Json:
    head = read_case(db, id).heads.get(track)
    return {
        "head": head and head._asdict(),
        "clashes": [each._asdict() for each in editing.open_clashes(db, id, track)],
    }


@routes.get("/operations/<int:id>")
def operation(id: int) -> Json:
    with study.folder.reading() as db:
        case = read_case(db, id)
    if _asked("mode", editing.Mode) != "second" and case.is_hidden_from(request.args.get("reviewer", "")):
        raise InputError(f"You have begun a blind review of {case.name}. Finish it under Review twice first.")
    case = recordings.measured(study.folder, case)
    with study.folder.reading() as db:
        data = editing.editor_data(db, case := read_case(db, id), _asked("mode", editing.Mode))
        remarks = {"note": case.note, "excluded": case.excluded} if data["track"] == "first" else {}
        return {**data, **_standing(db, id, data["track"]), **remarks, "reasons": editing.USUAL_REASONS}


@routes.get("/operations/<int:id>/standing")
def standing(id: int) -> Json:
    with study.folder.reading() as db:
        return _standing(db, id, _asked("track", Track))


@routes.post("/operations/<int:id>/edits")
def edit(id: int) -> Json:
    with study.folder.writing() as db:
        revision = editing.save_edit(db, id, editing.Edit.model_validate(request.get_json()))
    return {"id": revision.id, "clashes": bool(revision.clash)}


@routes.post("/operations/<int:id>/clashes/<int:clash>")
def settle(id: int, clash: int) -> Json:
    choice = _sent("base", int), _sent("takes_it", bool), _sent("reviewer", editing.Reviewer)
    with study.folder.writing() as db:
        editing.settle(db, id, _sent("track", Track), clash, *choice)
    return {}


@routes.post("/operations/<int:id>/remarks")
def remark(id: int) -> Json:
    with study.folder.writing() as db:
        return {"theirs": editing.save_remark(db, id, editing.Remark.model_validate(request.get_json()))}


@routes.get("/operations/<int:id>/history")
def history(id: int) -> list[Json]:
    with study.folder.reading() as db:
        return editing.read_history(db, id, _asked("track", Track))


@routes.get("/revisions/<int:id>")
def revision(id: int) -> Json:
    with study.folder.reading() as db:
        return editing.read_revision(db, id)._asdict()


@routes.post("/operations/<int:id>/covers")
def cover(id: int) -> Json:
    with study.folder.writing() as db:
        editing.save_covers(db, id, _sent("was", editing.Covers), _sent("covers", editing.Covers))
    return {}


@routes.get("/operations/<int:id>/video")
def playlist(id: int) -> Json:
    with study.folder.reading() as db:
        case = read_case(db, id)
    return study.playlists.describe(case)


def _bytes_to_send(case: Case, start: int, size: int) -> int:
    """After a jump, more than a few seconds would only delay the picture. At either end lies the file's index."""
    if min(start, size - start) < _LARGEST_INDEX_BYTES:
        return _MOST_BYTES_OF_VIDEO
    some_seconds = _SECONDS_OF_VIDEO * sum(part["bytes"] for part in case.parts) // max(case.seconds, 1)
    return min(max(some_seconds, _BYTES_AT_ONCE), _MOST_BYTES_OF_VIDEO)


@routes.get("/operations/<int:id>/video/<int:index>")
def video(id: int, index: int) -> Response:
    with study.folder.reading() as db:
        case = read_case(db, id)
    file = study.playlists.file(case, index) or abort(404)
    size = file.stat().st_size
    if request.range and (wanted := request.range.range_for_length(size)):
        start, stop = wanted
        request.environ["HTTP_RANGE"] = f"bytes={start}-{min(stop, start + _bytes_to_send(case, start, size)) - 1}"
    request.environ["wsgi.file_wrapper"] = lambda opened, _: FileWrapper(opened, _BYTES_AT_ONCE)
    kind = "webm" if file.suffix.lower() == ".webm" else "mp4"
    return send_file(file, f"video/{kind}", download_name=f"video.{kind}", etag=f"{case.recording}-{index}")


@routes.post("/training")
def train() -> Json:
    study.trainer.start()
    return {}


@routes.post("/training/stop")
def stop_training() -> Json:
    study.trainer.stop()
    return {}


@routes.get("/agreement")
def agreement() -> Json:
    with study.folder.reading() as db:
        cases, phases = read_cases(db), read_phases(db)
    return analysis.reviewers_agreement(cases, phases) or {}


@routes.get("/summary")
def summary() -> list[Json]:
    with study.folder.reading() as db:
        cases, phases = read_cases(db), read_phases(db)
    return analysis.summarise(cases, phases)


@routes.post("/groups")
def attach_groups() -> Json:
    place, files = _uploaded()
    try:
        with study.folder.writing() as db:
            return groups.attach(db, files[0] if files else abort(400))
    except InputError as error:
        raise InputError(str(error).replace(f"{files[0].parent}/", "")) from None
    finally:
        shutil.rmtree(place)


def _comparison() -> analysis.GroupComparison:
    with study.folder.reading() as db:
        cases, phases = read_cases(db), read_phases(db)
    return analysis.compare_groups(cases, phases, _asked("column", str), _asked("with_predicted", bool))


@routes.get("/groups")
def comparison() -> Json:
    return _comparison().as_json()


@routes.get("/groups.png")
def figure() -> Response:
    with tempfile.TemporaryDirectory() as place:
        analysis.draw_groups(_comparison(), [file := Path(place, "groups.png")])
        return Response(file.read_bytes(), mimetype="image/png")


@routes.get("/groups.xlsx")
def empty_sheet() -> Response:
    sheet = groups.empty_sheet(recordings.read(study.folder))
    return send_file(sheet, as_attachment=True, download_name="groups.xlsx")


@routes.get("/key.csv")
def key() -> Response:
    content = io.BytesIO(exports.key_as_csv(study.folder, recordings.read(study.folder)))
    return send_file(content, as_attachment=True, download_name="key of study ids.csv")


@routes.post("/exports")
def export() -> Json:
    wanted, folder = exports.Request.model_validate(request.get_json()), study.folder
    if not wanted.accepts_unreviewed and (names := exports.unreviewed(recordings.read(folder), wanted)):
        return {"unreviewed": names}
    return asdict(study.tasks.start(wanted.kind, lambda report: exports.Export(folder, wanted).write(report)))


def _exported(id: int) -> Path:
    with study.folder.reading() as db:
        row = db.execute("SELECT folder FROM exports WHERE id = ?", [id]).fetchone() or abort(404)
    return study.folder.exports / row["folder"]


@routes.get("/exports/<int:id>/<name>")
def exported_file(id: int, name: str) -> Response:
    place = _exported(id)
    return send_from_directory(place, name, as_attachment=True, download_name=f"{place.name} - {name}")


@routes.get("/exports/<int:id>.zip")
def exported_folder(id: int) -> Response:
    place = _exported(id)
    packed = tempfile.TemporaryFile(dir=place.parent)  # noqa: SIM115 (it is closed once it has been sent)
    with zipfile.ZipFile(packed, "w") as archive:
        for file in sorted(place.iterdir()):
            archive.write(file, f"{place.name}/{file.name}")
    packed.seek(0)
    return send_file(packed, as_attachment=True, download_name=f"{place.name}.zip")
