"""Ribbons, as in Figure 2: phases over time, one colour each. In grey, numbers and hatching tell them apart."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import SubFigure
from matplotlib.patches import Patch

from mosformer.config.reports import Layout
from mosformer.evaluation.results import Results
from mosformer.formats.phases import Phases, find_segments
from mosformer.report import style
from mosformer.report.style import panel_title
from mosformer.report.wording import marked_title, numbered
from mosformer.runs.comparison import Row

_VIDEOS_ACROSS = 2
_LABEL_INCHES, _RIBBON_INCHES, _GAP_INCHES, _AXIS_INCHES, _MARGIN_INCHES = 1.5, 0.125, 0.025, 0.45, 0.15
_SHADES = 7  # so many phases differ in lightness
_HATCHES = (None, "/////", "\\\\\\\\\\", "xxxxx", ".....")
_LUMA = (0.299, 0.587, 0.114)

Ribbons = list[tuple[str, Phases]]


class RibbonGroup(NamedTuple):
    """Videos that share their phases, and so a legend. All have the same ribbons."""

    title: str
    phases: Sequence[str]
    videos: Mapping[str, Ribbons]


def draw_ribbons(groups: Sequence[RibbonGroup], *paths: Path, layout: Layout = "wide") -> None:
    sheet = style.sheet_of(layout)
    style.save_figure([part for group in groups for part in ribbon_parts(group, sheet)], sheet, paths)


def ribbon_parts(group: RibbonGroup, sheet: style.Sheet) -> Iterator[style.Part]:
    """Divide a group's ribbons into parts that each fit a page, and have the title and the legend."""
    return _Drawing(group, sheet).parts()


class _Drawing:
    """The measures of one group's ribbons on a sheet, and their drawing."""

    def __init__(self, group: RibbonGroup, sheet: style.Sheet) -> None:
        self.group, self.sheet, self.title = group, sheet, sheet.title(group.title)
        self.across, self.palette = min(len(group.videos), _VIDEOS_ACROSS), style.colours(len(group.phases))
        self.names = numbered(group.phases)
        self.labels = [style.wrapped(title, _LABEL_INCHES) for title, _ in next(iter(group.videos.values()))]
        # Down the plot, its units are inches.
        slots = np.array([style.text_inches(label) + _GAP_INCHES for label in self.labels])
        self.middles, self.plot_height = slots.cumsum() - slots / 2, slots.sum()
        self.plot_width = (sheet.width - style.widest_inches(self.labels)) / self.across - _MARGIN_INCHES
        self.video_titles = {video: style.wrapped(video, self.plot_width) for video in group.videos}

    def parts(self) -> Iterator[style.Part]:
        fixed = style.text_inches(self.title) + _MARGIN_INCHES + self.sheet.legend_inches(self.names)
        each_row = self.plot_height + _AXIS_INCHES + max(map(style.text_inches, self.video_titles.values()))
        videos = list(self.group.videos)
        rows = [videos[start : start + self.across] for start in range(0, len(videos), self.across)]
        for batch in style.in_batches(rows, most=max(math.floor((self.sheet.height - fixed) / each_row), 1)):
            yield style.Part(fixed + len(batch) * each_row, partial(self._draw, batch))

    def _draw(self, rows: Sequence[Sequence[str]], figure: SubFigure) -> None:
        figure.suptitle(self.title)
        grid = figure.add_gridspec(len(rows), self.across, hspace=0)
        for row, videos in enumerate(rows):
            for column, video in enumerate(videos):
                axes = figure.add_subplot(grid[row, column], title=self.video_titles[video])
                self._draw_video(axes, self.group.videos[video])
                axes.set_yticks(*(([], []) if column else (self.middles, self.labels)))
        self.sheet.add_legend(figure, {name: Patch(**self._fill(phase)) for phase, name in enumerate(self.names)})

    def _draw_video(self, axes: Axes, ribbons: Ribbons) -> None:
        seconds = len(ribbons[0][1])
        for middle, (_, phases) in zip(self.middles, ribbons, strict=True):
            segments = find_segments(phases)
            for phase in sorted({phase for _, _, phase in segments}):
                spans = [(start / 60, (stop - start) / 60) for start, stop, each in segments if each == phase]
                # Without antialiasing, or white seams show between short segments.
                axes.broken_barh(
                    spans, (middle - _RIBBON_INCHES / 2, _RIBBON_INCHES), antialiased=False, **self._fill(phase)
                )
            for start, stop, phase in segments:
                if (stop - start) / seconds * self.plot_width > (len(str(phase + 1)) + 0.5) * style.LETTER_INCHES:
                    self._number(axes, (start + stop) / 120, middle, phase)
        axes.set(xlim=(0, seconds / 60), ylim=(self.plot_height, 0), xlabel="Minutes")
        axes.tick_params(left=False)
        axes.spines["left"].set_visible(False)

    def _number(self, axes: Axes, minute: float, middle: float, phase: int) -> None:
        clear_of_hatching = {"facecolor": self.palette[phase], "pad": 0, "linewidth": 0} if phase >= _SHADES else None
        place: dict[str, Any] = {"ha": "center", "va": "center_baseline", "in_layout": False}
        axes.text(minute, middle, str(phase + 1), color=self._ink(phase), bbox=clear_of_hatching, **place)

    def _fill(self, phase: int) -> dict[str, Any]:
        hatch = _HATCHES[phase // _SHADES % len(_HATCHES)]
        return {"facecolor": self.palette[phase], "edgecolor": self._ink(phase), "linewidth": 0, "hatch": hatch}

    def _ink(self, phase: int) -> str:
        return "black" if np.dot(to_rgb(self.palette[phase]), _LUMA) > 0.5 else "white"


def ribbons_of(
    results: Results, videos: Sequence[str], rows: Sequence[Row], stale: Collection[str] = ()
) -> RibbonGroup:
    ribbons: dict[str, Ribbons] = {video: [("Truth", results.test_labels[video])] for video in videos}
    for video in videos:
        for row in rows:
            predicted = results.scored(row, results.first_run(row, video)).predicted[video]
            ribbons[video].append((marked_title(row, stale), predicted))
    return RibbonGroup(panel_title(results.panel), results.panel.phases, ribbons)
