"""The commands that show how one file is read: `extract` for a video, and `labels` for a label file."""

from argparse import Namespace

from mosformer.config.dataset import FrameSettings
from mosformer.config.settings import find_dataset
from mosformer.datasets.labels.reading import read_one_label_file
from mosformer.datasets.recordings import recording_at
from mosformer.datasets.video.extraction import extract_frames
from mosformer.formats.phases import UNLABELLED


def extract(arguments: Namespace) -> None:
    settings = FrameSettings.parse({"size": arguments.size}, "--size").with_colours("players")
    if arguments.dataset:
        settings = find_dataset(arguments.dataset, arguments.configfile).new_frames(settings.size)
    settings = settings.with_eye(arguments.eye)
    seconds = extract_frames(recording_at(arguments.video, join=False), arguments.output, settings)
    print(f"{arguments.output}: {seconds} frames of {settings.size}x{settings.size}")


def labels(arguments: Namespace) -> None:
    dataset = find_dataset(arguments.dataset, arguments.configfile)
    phases = read_one_label_file(arguments.file, dataset, arguments.video)
    print(
        "second,phase", *(f"{second},{phase}" for second, phase in enumerate(phases) if phase != UNLABELLED), sep="\n"
    )
