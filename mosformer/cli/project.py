"""The commands that are about a project's folder: `init`, `check`, `status` and `study`."""

from argparse import Namespace
from pathlib import Path

from mosformer.cli import workflow_folder
from mosformer.config.files import read_overrides
from mosformer.config.settings import load_settings
from mosformer.errors import InputError
from mosformer.formats.files import write_text
from mosformer.plan.plan import Plan, whole_plan
from mosformer.watch.status import Status


def init(_: Namespace) -> None:
    for path in map(Path, ["config.yaml", "profiles/slurm/config.yaml"]):
        if path.exists():
            print(f"{path} exists, and was left as it is")
        else:
            write_text(path, (workflow_folder() / path).read_text("utf-8"))
            print(f"{path} was written")


def check(arguments: Namespace) -> None:
    from mosformer.plan.check import check_plan  # It needs torch, which the other commands do without.

    settings = load_settings(read_overrides(arguments.configfile, arguments.config))
    findings = check_plan(Plan(settings))
    print(f"preset: {settings.preset}", *findings.facts, sep="\n")
    for kind, lines in {"warning": findings.warnings, "problem": findings.problems}.items():
        for line in dict.fromkeys(lines):
            print(f"{kind}: {line}", flush=True)
    if findings.problems:
        raise InputError("the problems above would stop the workflow")
    print("No problem was found.")


def status(arguments: Namespace) -> None:
    settings = load_settings(read_overrides(arguments.configfile, arguments.config))
    print(Status(whole_plan(settings)).describe())


def study(arguments: Namespace) -> None:
    from mosformer.app.server import serve  # It needs torch too.

    serve(arguments.folder, arguments.port, arguments.browser)
