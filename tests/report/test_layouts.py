"""Tables and figures fit the page of each layout."""

import re
import subprocess

import pytest
from matplotlib.text import Text

from mosformer.config.reports import PAGES, TABLE_COLUMNS, FigureSettings, LatexSettings
from mosformer.report import style
from mosformer.report.latex import to_latex
from mosformer.report.phase_figures import draw_confusions, draw_figure2, draw_phase_scores, leading_rows
from mosformer.report.plots import draw_agreement, draw_curves
from mosformer.runs.comparison import Comparison
from mosformer.stages.reports import ReportJob, figure2
from tests.report.support import LONG_NAME, make_up
from tests.support import RIVALS, require_program

# The publishers' own classes, as they are used.
CLASSES = {"lncs": r"\documentclass{llncs}", "ieee": r"\documentclass[journal]{IEEEtran}"}
CLASSES["wide"] = r"\documentclass{article}\textwidth=181mm\textheight=230mm\hoffset=-30mm\voffset=-20mm"
MISFITS = r"Overfull \\[hv]box.*|Float too large.*"


def misfits(folder, layout, sources):
    document = [CLASSES[layout], r"\usepackage{booktabs}\begin{document}", *(rf"{each}\clearpage" for each in sources)]
    (folder / "paper.tex").write_text("\n".join([*document, r"\end{document}"]))
    command = [require_program("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    latex = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert latex.returncode == 0, latex.stdout
    return re.findall(MISFITS, latex.stdout)


@pytest.mark.parametrize("layout", PAGES)
def test_every_table_fits_with_every_method(full_report, tmp_path, layout):
    settings = LatexSettings(layout=layout, cite={"TeCNO": "tecno", "M": "ding"})
    sources = [to_latex(table, settings) for table in full_report.built.values()]
    assert misfits(tmp_path, layout, sources) == []
    assert {size for source in sources for size in re.findall(r"\\fontsize\{(.*?)\}", source)} <= {"7", "8"}


def test_every_column_can_be_chosen(full_report):
    for name, table in full_report.built.items():
        assert set(table.headings) <= set(TABLE_COLUMNS[name])


def test_a_table_that_is_too_wide_is_noticed(full_report, tmp_path):
    assert misfits(tmp_path, "lncs", [to_latex(full_report.built["consistency"], LatexSettings(layout="wide"))])


@pytest.mark.parametrize("layout", ["lncs", "ieee"])
def test_a_bare_tabular_fits_the_float_that_it_asks_for(full_report, tmp_path, layout):
    settings = LatexSettings(layout=layout, bare=True, rows={"all": ["baseline", "M", "M*"]})
    taller_than_a_page = ("durations", "confusion")
    tabulars = [
        to_latex(table, settings) for name, table in full_report.built.items() if name not in taller_than_a_page
    ]
    floats = {each: "table*" if "put it in a table*" in each else "table" for each in tabulars}
    sources = [f"\\begin{{{kind}}}\n{each}\\end{{{kind}}}" for each, kind in floats.items()]
    assert misfits(tmp_path, layout, sources) == []


def test_an_ieee_table_takes_one_column_where_that_holds_it(full_report):
    def kind(name):
        return re.search(r"\\begin\{(table\*?)\}", to_latex(full_report.built[name], LatexSettings(layout="ieee")))[1]

    assert (kind("table1"), kind("consistency")) == ("table", "table*")


@pytest.mark.filterwarnings("error")  # as when the layout finds no room for the plots
@pytest.mark.parametrize("name", ["ribbons", "phases", "confusion", "curves", "agreement"])
def test_a_figure_fits_the_narrowest_page_in_type_that_can_be_read(full_report, tmp_path, monkeypatch, name):
    monkeypatch.chdir(full_report.folder)
    pages, draw_page, path = [], style._figure, tmp_path / "figure.pdf"
    monkeypatch.setattr(style, "_figure", lambda *arguments: pages.append(draw_page(*arguments)) or pages[-1])
    results, stale = full_report.tables.datasets[0], full_report.tables.stale
    if name == "ribbons":
        draw_figure2(full_report.tables, FigureSettings(), path)
    elif name in ("phases", "confusion"):
        {"phases": draw_phase_scores, "confusion": draw_confusions}[name](full_report.tables, path)
    else:
        {"curves": draw_curves, "agreement": draw_agreement}[name](
            Comparison(panels=[results.panel]), stale, path, layout="lncs"
        )
    for page in pages:
        width, height = page.get_size_inches()
        assert (25.4 * width, 25.4 * height <= 190) == (pytest.approx(122), True)
        assert {text.get_fontsize() for text in page.findobj(Text) if text.get_text()} == {7}
        drawn = page.get_tightbbox().padded(-1e-9)  # an empty margin reaches the very edge, but for rounding
        assert (drawn.x0 >= 0, drawn.x1 <= width, drawn.y0 >= 0, drawn.y1 <= height) == (True,) * 4
    assert (b"/FontFile2" in path.read_bytes(), b"/Type3" in path.read_bytes()) == (True, False)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("rows", "pages"), [({}, 1), ({"figure2": ["baseline", "S", "L", "M", *RIVALS]}, 2)])
def test_the_demos_figure_2_is_one_page_unless_more_rows_are_chosen(tmp_path, monkeypatch, caplog, rows, pages):
    monkeypatch.chdir(tmp_path)
    panels = [results.panel for results in make_up({"preset": "demo"}).datasets]
    job = ReportJob(comparison=Comparison(panels=panels), metrics="metrics.parquet", latex={"rows": rows})
    figure2(job, path := tmp_path / "figure2.pdf")
    assert f"/Count {pages}".encode() in path.read_bytes()
    assert ("has 2 pages" in caplog.text) == (pages == 2)


def test_a_figure_with_little_room_keeps_the_users_own_row_and_the_reference(full_report, monkeypatch):
    monkeypatch.chdir(full_report.folder)
    results = full_report.tables.datasets[0]
    online = [row for row in results.panel.rows if row.variant not in ("M", "M*", "E-offline", LONG_NAME)]
    best = max(online, key=lambda row: results.summary(row).mean["accuracy"])
    shown = [{row.variant for row in leading_rows(results, "baseline", most)} for most in (1, 4)]
    assert shown == [{LONG_NAME}, {LONG_NAME, "baseline", "M", best.variant}]


@pytest.mark.parametrize("bare", [False, True])
def test_a_table_with_too_many_phases_for_the_page_goes_on_in_a_second_one(tmp_path, monkeypatch, bare):
    monkeypatch.chdir(tmp_path)
    phases = {"phases": [f"step {number}" for number in range(30)]}
    tables = make_up({"preset": "paper", "use_datasets": "cholec80", "datasets": {"cholec80": phases}})
    source = to_latex(tables.phases(), LatexSettings(bare=bare))
    assert re.findall(r"& (P\d+)", source) == [f"P{number}" for number in range(1, 31)]
    assert source.count(r"\label") == (not bare)
    assert misfits(tmp_path, "lncs", [f"\\begin{{table}}\n{source}\\end{{table}}" if bare else source]) == []


def test_an_ablation_with_ticks_and_wide_intervals_is_one_table_in_lncs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ticks = {"table2": {"Short memory": ["S", "M"], "Long history": ["L", "M"]}}
    rows = ["baseline", "S", "L", "M"]
    settings = {"preset": "sample", "use_variants": rows, "seeds": [0, 1], "latex": {"ticks": ticks}}
    tables = make_up(settings | {"bootstrap": {"resamples": 100}}, videos=16)
    source = to_latex(tables.build("table2"), tables.latex)
    assert source.count(r"\begin{table}") == 1
    assert misfits(tmp_path, "lncs", [source]) == []


@pytest.mark.filterwarnings("error")
def test_letters_that_the_first_font_lacks_come_from_another_that_is_installed(tmp_path, monkeypatch, caplog):
    """STIX comes with matplotlib, and has circled letters."""
    monkeypatch.setattr(style, "_FONTS", ("DejaVu Sans", "Not installed", "STIXGeneral"))
    style.save_figure(
        [style.notice("Phase \N{CIRCLED LATIN SMALL LETTER A}")], style.sheet_of("lncs"), [tmp_path / "a.pdf"]
    )
    assert b"STIXGeneral" in (tmp_path / "a.pdf").read_bytes()
    assert "Not installed" not in caplog.text
