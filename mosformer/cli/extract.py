"""`mosformer extract` writes the frame store of one video."""

from argparse import Namespace

from mosformer.config.dataset import FrameSettings
from mosformer.config.settings import find_dataset
from mosformer.datasets.recordings import recording_at
from mosformer.datasets.video.extraction import extract_frames


def main(arguments: Namespace) -> None:
    settings = FrameSettings.parse({"size": arguments.size}, "--size").with_colours("players")
    if arguments.dataset:
        settings = find_dataset(arguments.dataset, arguments.configfile).new_frames(settings.size)
    settings = settings.with_eye(arguments.eye)
    seconds = extract_frames(recording_at(arguments.video, join=False), arguments.output, settings)
    print(f"{arguments.output}: {seconds} frames of {settings.size}x{settings.size}")
