"""The cases of Table 3: clips where the baseline is wrong and M is right."""

from collections.abc import Iterator

import numpy as np

from mosformer.config.reports import Case, Table3Settings
from mosformer.evaluation.results import Results
from mosformer.formats.files import Format
from mosformer.formats.phases import UNLABELLED, Phases, find_segments

CASES = Format("counterfactual cases", 1)


def commonest(phases: Phases) -> int:
    return int(np.bincount(phases - UNLABELLED).argmax()) + UNLABELLED


def find_case(truth: Phases, baseline: Phases, ours: Phases, seconds: int) -> tuple[int, list[int]] | None:
    """Find the start of a clip where the baseline is wrong and M is right, and the phases to erase.

    The video is cut into clips. Of the longest stretch of such clips, each within one phase, the middle one is
    taken. As in the paper's cases, the phases after the baseline's answer are erased, up to the true one.
    """
    clips = [slice(start, start + seconds) for start in range(0, len(truth) - seconds + 1, seconds)]
    is_case = [
        len(set(truth[clip])) == 1
        and truth[clip.start] != UNLABELLED
        and commonest(baseline[clip]) != truth[clip.start] == commonest(ours[clip])
        for clip in clips
    ]
    if not (stretches := find_segments(np.where(is_case, 0, UNLABELLED))):
        return None
    first, stop, _ = max(stretches, key=lambda stretch: stretch[1] - stretch[0])
    clip = clips[(first + stop) // 2]
    true_phase = int(truth[clip.start])
    return clip.start, list(range(min(commonest(baseline[clip]) + 1, true_phase), true_phase + 1))


def found_cases(results: Results, settings: Table3Settings) -> Iterator[Case]:
    """Yield a case for each test video that has one."""
    panel = results.panel
    for video, truth in results.test_labels.items():
        baseline, ours = (results.scored(row, results.first_run(row, video)).predicted[video] for row in panel.rows)
        if found := find_case(truth, baseline, ours, settings.seconds):
            start, erased = found
            erase = [panel.phases[phase] for phase in erased]
            yield Case(dataset=panel.dataset, video=video, start=start, end=start + settings.seconds, erase=erase)
