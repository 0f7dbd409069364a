"""`mosformer labels` prints the phase of each second, as a label file is understood."""

from argparse import Namespace

from mosformer.config.settings import find_dataset
from mosformer.datasets.labels.reading import read_one_label_file
from mosformer.formats.phases import UNLABELLED


def main(arguments: Namespace) -> None:
    dataset = find_dataset(arguments.dataset, arguments.configfile)
    phases = read_one_label_file(arguments.file, dataset, arguments.video)
    print(
        "second,phase", *(f"{second},{phase}" for second, phase in enumerate(phases) if phase != UNLABELLED), sep="\n"
    )
