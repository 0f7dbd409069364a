from contextlib import chdir
from types import SimpleNamespace

import pytest

from mosformer.config.reports import TABLE_NAMES
from mosformer.report.page import render_page
from mosformer.report.plots import draw_curves
from mosformer.runs.comparison import Comparison
from tests.report.support import EVERYTHING, make_up


@pytest.fixture(scope="session")
def full_report(tmp_path_factory):
    """Every shipped method, with seeds, folds, a long name, and quoted, stale and outside rows."""
    with chdir(folder := tmp_path_factory.mktemp("report")):
        tables = make_up({**EVERYTHING, "bootstrap": {"resamples": 200}}, videos=6, stale=["TeCNO"])
        comparison = Comparison(panels=[results.panel for results in tables.datasets], for_studies=tables.for_studies)
        draw_curves(Comparison(panels=comparison.panels[-1:]), [], folder / "curves.png")
        (folder / "index.html").write_text(render_page(tables, TABLE_NAMES, [folder / "curves.png"]))
        built = {name: getattr(tables, name)() for name in TABLE_NAMES}
    return SimpleNamespace(folder=folder, tables=tables, comparison=comparison, built=built)
