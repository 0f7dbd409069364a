from argparse import Namespace
from pathlib import Path

from mosformer.cli.run import workflow_folder
from mosformer.formats.files import write_text


def main(_: Namespace) -> None:
    for path in map(Path, ["config.yaml", "profiles/slurm/config.yaml"]):
        if path.exists():
            print(f"{path} exists, and was left as it is")
        else:
            write_text(path, (workflow_folder() / path).read_text("utf-8"))
            print(f"{path} was written")
