"""The subcommands and their flags."""

from argparse import ArgumentParser
from pathlib import Path


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="mosformer", description="Online surgical phase recognition.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command", required=True)

    def add_command(name: str, summary: str, module: str = "") -> ArgumentParser:
        """Add a command, whose function is its namesake in `module`, or else `main` in a module of its own name."""
        # An abbreviated flag would stop working as soon as another began the same way.
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(function=f"{module}:{name}" if module else f"{name}:main")
        return command

    add_command("init", "Write a commented config.yaml and the SLURM profile into this folder.", "project")
    add_command("run", "Run the workflow in this folder. Arguments go to Snakemake; --snakemake-output shows its own.")

    check = add_command("check", "Check the settings, data, disk space and devices before a run.", "project")
    status = add_command("status", "Say what is done, running, stale and left. It changes nothing.", "project")
    for command in (check, status):
        _add_configuration(command)
        command.add_argument("--config", metavar="KEY=VALUE", nargs="+", default=[], help="overrides, as for Snakemake")

    labels = add_command("labels", "Print how a label file is read, as CSV with phase ids from 0.", "data")
    labels.add_argument("file", metavar="FILE", type=Path)
    labels.add_argument("--video", default="", help="which one, if the file is for several")
    _add_dataset(labels, required=True)

    extract = add_command("extract", "Store one frame a second: the whole frame, or as a dataset prescribes.", "data")
    extract.add_argument("video", metavar="VIDEO", type=Path, help="a video, or a folder with one image a second")
    extract.add_argument("-o", "--output", metavar="STORE", type=Path, required=True)
    extract.add_argument("--size", type=int, default=250, help="side of the stored frames (default: 250)")
    _add_eye(extract)
    _add_dataset(extract, required=False)

    score = add_command(
        "score", "Score a folder of predictions, one file a video, or a run's predictions.parquet.", "scores"
    )
    score.add_argument("--pred", metavar="DIR", type=Path, required=True)
    score.add_argument("--pred-fps", metavar="FPS", type=float, help="the predictions' own frames a second")
    score.add_argument("--pred-column", metavar="HEADING", help="the prediction, in files that hold several")
    _add_truth(score)
    score.add_argument("--details", action="store_true", help="add the scores of each phase and each video")
    score.add_argument("--ribbons", metavar="FILE", type=Path, help="draw every video, as .pdf, .png or .svg")
    score.add_argument("--json", action="store_true", help="print unrounded scores as JSON")

    compare = add_command("compare", "Score several folders of predictions, and test each against the first.", "scores")
    compare.add_argument("--pred", metavar="NAME=DIR", nargs="+", action="extend", required=True)
    for option, value, meaning in (("fps", "FPS", "own frames a second"), ("column", "HEADING", "predicted column")):
        about = f"a folder's {meaning}; without NAME, that of all the others"
        compare.add_argument(f"--pred-{option}", metavar=f"[NAME=]{value}", action="append", default=[], help=about)
    _add_truth(compare)
    files = "the table as .tex, .csv or .md, or ribbons as .pdf, .png or .svg; may be given several times"
    compare.add_argument("-o", "--output", metavar="OUT", type=Path, action="append", default=[], help=files)
    durations = "the errors in each phase's duration and start, as .tex, .csv or .md"
    compare.add_argument("--durations", metavar="OUT", type=Path, action="append", default=[], help=durations)
    compare.add_argument("--layout", choices=["lncs", "ieee", "wide"], default="lncs", help="the page that they fit")
    compare.add_argument("--json", action="store_true", help="print unrounded scores, gains and p-values as JSON")

    predict = add_command("predict", "Recognise the phases of any video.")
    _add_model(predict)
    predict.add_argument(
        "video",
        metavar="VIDEO",
        type=Path,
        help="a video, a folder of videos or of images, - for standard input, or features",
    )
    output = predict.add_mutually_exclusive_group(required=True)
    formats = ".csv, .parquet, .json, .vtt, .pdf, .png, .svg, .xlsx, .html or .mkv; may be given several times"
    output.add_argument("-o", "--output", metavar="OUT", type=Path, action="append", help=formats)
    output.add_argument("--live", action="store_true", help="print one line of JSON a second, as the video comes")
    predict.add_argument("--offline", action="store_true", help="look ahead, with that form of a final model")
    predict.add_argument("--exact", action="store_true", help="offline, look at every second, which takes far longer")
    predict.add_argument("--overwrite", action="store_true", help="replace files that may hold your own work")
    folder = predict.add_mutually_exclusive_group()
    folder.add_argument("--join", action="store_true", help="take a folder's videos as the parts of one operation")
    folder.add_argument("--cohort", action="store_true", help="take each video and each subfolder as one operation")
    predict.add_argument("--study-ids", metavar="KEY.csv", type=Path, help="replace names, and keep the key there")
    predict.add_argument("--corrections", metavar="DIR", type=Path, help="default: corrections/ beside the outputs")
    _add_eye(predict)
    predict.add_argument("--device", help="cpu, cuda, or a card like cuda:1 (default: a GPU if there is one)")
    predict.add_argument("--no-compile", dest="compile", action="store_false", help="on a GPU, start without compiling")

    study = add_command("study", "Open a study in the browser: label, train, review and get results.", "project")
    study.add_argument("folder", metavar="FOLDER", type=Path, help="where the study is kept; made if it is new")
    study.add_argument("--port", type=int, help="default: the one of last time, or else any that is free")
    study.add_argument("--no-browser", dest="browser", action="store_false", help="only print the address")

    export = add_command("export", "Write a model's live step as an ONNX file, and check it.", "model")
    _add_model(export)
    export.add_argument("-o", "--output", metavar="FILE.onnx", type=Path, required=True)
    _add_eye(export)

    explain = add_command("explain", "Show how erasing phases from the history moves a clip's probabilities.", "model")
    _add_model(explain)
    explain.add_argument("video", metavar="VIDEO", type=Path, help="a video, a folder of images or a frame store")
    explain.add_argument("--start", metavar="SECOND", type=int, required=True)
    explain.add_argument("--end", metavar="SECOND", type=int, help="the first after the clip (default: 30 s on)")
    explain.add_argument("--erase", metavar="PHASE", nargs="+", default=[], help="together; by name, or P1, P2, ...")
    explain.add_argument("--begin", metavar="SECOND", type=int, default=0, help="where the video's timeline starts")
    explain.add_argument("--json", action="store_true", help="print unrounded probabilities as JSON")

    bench = add_command("bench", "Measure this machine's speed against the targets.")
    bench.add_argument("--peer", metavar="MODULE:FUNCTION", help="builds a model to time beside ours")
    bench.add_argument("--small", action="store_true", help="time small models, on whatever device there is")
    return parser


def _add_configuration(command: ArgumentParser) -> None:
    command.add_argument("--configfile", metavar="FILE", type=Path, help="laid over this folder's config.yaml")


def _add_model(command: ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", type=Path)
    own = "let the model import this module, of a method or backbone of your own; may be given several times"
    command.add_argument("--trust", metavar="MODULE", action="append", default=[], help=own)
    command.add_argument("--accept-stale", action="store_true", help="use the model though that module has changed")


def _add_truth(command: ArgumentParser) -> None:
    command.add_argument("--truth", metavar="DIR", type=Path, required=True)
    _add_dataset(command, required=True)
    command.add_argument("--protocol", choices=["pooled", "per-video"], help="default: the dataset's")
    command.add_argument("--partial", action="store_true", help="leave out videos, and ends of videos, not predicted")
    command.add_argument("--fps", type=float, help="frames a second in all folders: 1 if their `Frame` counts seconds")


def _add_eye(command: ArgumentParser) -> None:
    halves = ("left", "right", "top", "bottom", "both")
    command.add_argument("--eye", choices=halves, help="the half to take of a stereo recording")


def _add_dataset(command: ArgumentParser, required: bool) -> None:
    command.add_argument(
        "--dataset", metavar="NAME", required=required, help="a published dataset, such as cholec80, or your own"
    )
    _add_configuration(command)
