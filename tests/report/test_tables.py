import csv
import io
import re
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mosformer.config.reports import TABLE_NAMES, LatexSettings
from mosformer.config.settings import load_settings
from mosformer.errors import InputError
from mosformer.evaluation.results import Results
from mosformer.formats.tables import split_path, write_label_table
from mosformer.plan.plan import Plan
from mosformer.report.cells import Block, Line, Table
from mosformer.report.latex import compile_tables, to_latex
from mosformer.report.page import render_page
from mosformer.report.phase_figures import choose_videos
from mosformer.report.style import line_looks
from mosformer.report.table_files import to_csv, to_markdown
from mosformer.report.tables import table_names
from tests.report.support import make_up
from tests.support import RIVALS, require_program

AWKWARD_NAMES = ["50% & <b>_x", "=1+1", "[~$#^\\{ | é α"]  # noqa: RUF001
TRUTH, PREDICTED, BASELINE = np.array([[0, 0, 1, 1], [0, 1, 1, 1], [1, 1, 1, 1]])


@pytest.fixture
def tables(tmp_path, monkeypatch):
    """Builds the tables from made-up predictions, for two videos a split."""
    monkeypatch.chdir(tmp_path)

    def predict(truth, phases, row, run):
        if row.true_history or row.is_offline:
            return truth
        return BASELINE if row.variant == "baseline" or run.seed else PREDICTED

    return lambda **settings: make_up(settings, lambda *_: TRUTH, predict)


def latex_rows(table, **settings):
    """The first cells, and the rules between groups."""
    body = to_latex(table, LatexSettings(layout="wide", **settings)).split("\\midrule", 1)[1].split("\\bottomrule")[0]
    return [
        re.split(r" &|\\textsuper|\{1-", line)[0] for line in body.splitlines() if " & " in line or "cmidrule" in line
    ]


def records(table):
    return list(csv.DictReader(io.StringIO(to_csv(table))))


def test_our_rows_are_computed_under_each_datasets_protocol(tables):
    table = re.sub(r"\\textbf\{(.*?)\}", r"\1", to_latex(tables(preset="paper").table1()))
    # The two phases have precision 1 and 2/3, recall 1/2 and 1, Jaccard 1/2 and 2/3, F1 2/3 and 4/5.
    assert table.count(r"MoSFormer & 75.0 $\pm$ 0.0 & 83.3 & 75.0 & 58.3") == 2
    assert table.count(r"MoSFormer & 75.0 $\pm$ 0.0 & 83.3 & 75.0 & 73.3") == 1


def test_published_rows_are_marked_as_quoted(tables):
    table = to_latex(tables(preset="paper").table1())
    assert r"MoSFormer\textsuperscript{a} & 93.2 $\pm$ 5.4 & 88.2 & 87.8 & 78.7" in table
    assert r"\textsuperscript{a}~Quoted from" in table
    assert "swaps precision and recall" in table
    assert "ynthetic" not in table


@pytest.mark.parametrize(
    ("dataset", "change", "quoted_only_there"),
    [
        ("cholec80", {"splits": {"train": "video01..video32", "val": "video33..video40"}}, "TeSTra"),
        ("cholec80", {"protocol": "per-video"}, "TeSTra"),
        ("bernbypass70", {"folds": 1}, "MTMS-TCN"),
    ],
)
def test_published_rows_stand_only_beside_official_splits(tables, dataset, change, quoted_only_there):
    methods = [record["Method"] for record in records(tables(preset="paper", datasets={dataset: change}).table1())]
    assert quoted_only_there not in methods
    assert "TMRNet" in methods


def test_the_demo_says_that_it_is_synthetic_and_quotes_nothing(tables):
    table = to_latex(tables().table1())
    assert table.count("(synthetic)") == 3
    assert "Quoted" not in table


def test_choosing_on_test_videos_is_stated(tables):
    assert "chosen on the test videos" not in to_latex(tables(preset="sample").table1())
    assert "chosen on the test videos" in to_latex(
        tables(preset="sample", training={"keep_epoch": "best_test"}).table1()
    )


def test_table2_has_gains_for_the_datasets_and_variants_asked_for(tables):
    sweep = {f"step {step}": {"model": {"history": {"step": step}}} for step in (15, 60, 120)}
    rows = records(tables(preset="paper", table2={"datasets": "cholec80"}, variants=sweep).table2())
    assert [row["Method"] for row in rows] == [
        "Surgformer",
        "MoSFormer-S",
        "MoSFormer-L",
        "MoSFormer",
        "MoSFormer*",
        *sweep,
    ]
    assert {row["Dataset"] for row in rows} == {"Cholec80"}
    gain = [rows[-1][column] for column in ("Accuracy gain", "Accuracy gain low", "Videos won", "Videos lost")]
    assert gain == ["25.0", "25.0", "2", "0"]


def test_seeds_get_a_spread_of_their_own(tables):
    row = records(tables(preset="sample", seeds=[0, 1]).table1())[1]
    found = [float(row[column]) for column in ("Accuracy", "Accuracy SD over videos", "Accuracy SD over runs")]
    assert found == pytest.approx([62.5, 0, 25 / 2**0.5])


def test_the_reproduction_table_gives_the_difference(tables):
    rows = records(tables(preset="paper", use_datasets="cholec80").reproduction())
    assert [(row["Source"], round(float(row["Accuracy"]), 1)) for row in rows[3:]] == [
        ("measured", 75),
        ("paper", 93.2),
        ("difference", -18.2),
    ]


def test_each_rerun_stands_beside_its_quoted_figure(tables):
    own = {"variants": {"LoViT": {"training": {"epochs": 1}}}}
    built = tables(preset="paper", use_datasets="cholec80", use_variants=RIVALS, **own)
    rows = records(built.reproduction())
    quoted = {row["Method"]: float(row["Accuracy"]) for row in rows if row["Source"] == "paper"}
    assert quoted == {"TeSTra": 90.1, "Trans-SVNet": 89.1, "LoViT": 91.5, "SKiT": 92.5}
    assert [row["Source"] for row in rows] == ["measured", "paper", "difference"] * 4
    for name in ("table1", "table2", "consistency", "protocols", "reproduction"):
        assert "A reconstruction" in to_latex(getattr(built, name)())


def test_names_stay_text_in_every_format(tables, tmp_path):
    built = tables(preset="paper", variants={name: {} for name in AWKWARD_NAMES}, seeds=[0, 1])
    names = TABLE_NAMES
    assert [row["Method"] for row in records(built.table2())][-3:] == [AWKWARD_NAMES[0], "'=1+1", AWKWARD_NAMES[2]]
    assert r"| 50% \& \<b\>\_x |" in to_markdown(built.table2())
    page = render_page(built, names)
    assert "50% &amp; &lt;b&gt;_x" in page
    assert "<b>" not in page

    assert r"50\% \& \textless{}b\textgreater{}\_x" in to_latex(built.table2())
    require_program("pdflatex")
    for name in names:
        (tmp_path / f"{name}.tex").write_text(to_latex(getattr(built, name)()))
    compile_tables([tmp_path / f"{name}.tex" for name in names], tmp_path / "tables.pdf", LatexSettings())
    assert (tmp_path / "tables.pdf").read_bytes().startswith(b"%PDF")


def test_bold_is_for_the_best_comparable_rows_and_ties_share_it(tables):
    rows = ["baseline", "TeCNO", "M", "M*", "E-offline"]
    built = tables(preset="paper", use_datasets="cholec80", use_variants=rows, cross_fit=2)
    lines = to_latex(built.table1()).splitlines()
    assert [re.match(r"\w+", line)[0] for line in lines if r"\textbf" in line] == ["TeCNO", "MoSFormer"]
    assert sum("& 100.0 $" in line for line in lines) == 2, (
        "the oracle and the offline row score more, like quoted ones"
    )


def test_less_is_better_where_it_is_an_error(tables):
    lines = to_markdown(tables(preset="sample", use_variants=["baseline", "M"]).consistency()).splitlines()
    baseline, ours = (line.split(" | ") for line in lines if "Cholec80" in line and line.startswith("|"))
    assert (baseline[2:4], ours[2:4]) == (["1.0", "2.0"], ["**2.0**", "2.0"])


def test_rows_are_grouped_unless_they_are_chosen(tables):
    table = tables(preset="paper", use_datasets="cholec80", use_variants=["M*", "M", "TeCNO"]).table1()
    rule = r"\cmidrule"
    assert latex_rows(table)[-6:] == [rule, "TeCNO", rule, "MoSFormer", rule, "MoSFormer{*}"]
    chosen = {"rows": {"all": "TeCNO", "table1": ["M", "TeCNO", "quoted SKiT"]}, "cite": {"TeCNO": "czempiel2020"}}
    assert latex_rows(table, **chosen) == ["MoSFormer", rule, "TeCNO", rule, "SKiT"]
    assert re.search(r"TeCNO\S* \\cite\{czempiel2020\} &", to_latex(table, LatexSettings(**chosen)))


def test_columns_can_be_chosen_and_the_tabular_can_be_bare(tables):
    table = tables(preset="sample").table1()
    source = to_latex(table, LatexSettings(bare=True, columns={"table1": ["jaccard", "Accuracy"]}))
    assert r"Method & Jaccard & Accuracy \\" in source
    assert not re.search(r"\\caption|\\begin\{table", source)
    with pytest.raises(InputError, match="table1: unknown column 'F1'"):  # which only another protocol has
        to_latex(table, LatexSettings(columns={"table1": "F1"}))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"latex": {"rows": {"tabel1": "M"}}}, "did you mean 'table1'"),
        ({"latex": {"rows": {"all": "TecNo"}}}, "did you mean 'TeCNO'"),
        ({"latex": {"cite": {"M": r"\cite{ding}"}}}, "is not a key"),
        ({"latex": {"columns": {"table1": "Jacard"}}}, "did you mean 'Jaccard'"),
        ({"latex": {"captions": {"tabel2": "Ours"}}}, "did you mean 'table2'"),
        ({"latex": {"labels": {"table2": r"\label{tab:a}"}}}, "is not a label"),
        ({"latex": {"ticks": {"table2": {"Memory": ["S", "Tecno"]}}}}, "ticks.table2.Memory: unknown row 'Tecno'"),
        ({"latex": {"ticks": {"table2": {"Recall": "S"}}}}, "cannot head a column of ticks"),
        ({"latex": {"headings": {"Acuracy": "A"}}}, "did you mean 'Accuracy'"),
        ({"latex": {"titles": {"M": "$\alpha$"}}}, "use single quotes"),
        ({"latex": {"titles": {"M": r"\textbf{M"}}}, "without its partner"),
        ({"latex": {"captions": {"table1": {"latex": "In %"}}}}, "is LaTeX, in which % is written"),
        ({"gains": {"reference": "Baseline"}}, "did you mean 'baseline'"),
    ],
)
def test_a_slip_in_the_looks_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        load_settings(settings)


def test_any_row_can_be_the_reference(tables):
    rows = records(tables(preset="sample", use_variants=["baseline", "M"], gains={"reference": "M"}).table2())
    assert [(row["Method"], row["Accuracy gain"], row["p Holm"]) for row in rows] == [
        ("MoSFormer", "", ""),
        ("Surgformer", "-25.0", "0.5"),
    ]


def test_the_baseline_is_the_reference_where_the_chosen_one_is_not_run(tables):
    table = tables(preset="sample", use_variants=["baseline", "M"], gains={"reference": "TeCNO"}).table2()
    assert [row["Accuracy gain"] for row in records(table)] == ["", "25.0"]
    assert "gain over Surgformer" in table.caption
    assert any("has no TeCNO, so its gains are over Surgformer" in remark for remark in table.remarks)


def test_the_cost_of_a_row_is_that_of_all_its_stages(tables):
    rows = records(tables(preset="paper", use_datasets="cholec80", use_variants=["M", "Trans-SVNet"]).cost())
    assert {row["Method"]: float(row["Training (min)"]) for row in rows} == {"MoSFormer": 1500, "Trans-SVNet": 4500}


def test_figure2s_videos_are_named_or_drawn_by_the_seed():
    def choose(videos, **figure2):
        return choose_videos(list(videos), "cholec80", load_settings({"figure2": figure2}).figure2)

    assert choose("abcdefgh") == choose("hgfedcba") != choose("abcdefgh", seed=1)
    assert choose("abc", named={"cholec80": "c"}) == ["c"]
    with pytest.raises(ValueError, match="'z' is not a test video"):
        choose("abc", named={"cholec80": "z"})


def test_the_guess_is_the_commonest_phase_of_the_training_videos(tables):
    (panel,) = (results.panel for results in tables(preset="sample").datasets)
    for split, phases in {"train": [1, 1, 1, 0], "test": [0, 0, 0, 1]}.items():
        write_label_table(split_path(Path(panel.labels[0]), split), {"video": np.array(phases)}, panel.phases)
    assert Results(panel).guess_accuracy() == 25


ABLATION = {"preset": "sample", "use_variants": ["TeCNO", "deep"], "variants": {"deep": {"method": "tecno"}}}


def test_no_table_is_about_a_method_that_was_not_run(tables):
    def names(**settings):
        return set(table_names(Plan(load_settings(settings)).comparison()))

    own_alone = {**ABLATION, "preset": "paper", "use_datasets": "cholec80", "use_variants": ["deep"]}
    assert names(preset="paper") - names(**own_alone) == {"table3", "gains", "reproduction"}
    table = tables(**ABLATION).table2()
    assert table.title == "Gains over TeCNO"
    assert [row["Accuracy gain"] for row in records(table)] == ["", "0.0"]
    assert not re.search("baseline|memory", to_latex(table))
    assert tables(preset="paper").table2().title == "What each memory adds"


def test_captions_labels_and_ticks_reach_every_format_as_text(tables):
    latex = {
        "captions": {"table2": "Is 5% of $x_1$ enough?"},
        "labels": {"table2": "tab:ablation"},
        "ticks": {"table2": {"=Deep & wide": "deep", "Causal": ["TeCNO", "deep"]}},
        "columns": {"table2": "Accuracy"},
    }
    built = tables(**ABLATION, latex=latex)
    table = built.build("table2")
    source = to_latex(table, built.latex)
    assert "\\caption{Is 5\\% of \\$x\\_1\\$ enough?}\n\\label{tab:ablation}" in source
    assert r"Method & =Deep \& wide & Causal & Accuracy \\" in source
    assert re.findall(r"^(\w+)\S* & (\S*) & (\\checkmark) &", source, re.MULTILINE) == [
        ("TeCNO", "", r"\checkmark"),
        ("deep", r"\checkmark", r"\checkmark"),
    ]
    assert [(row["'=Deep & wide"], row["Causal"]) for row in records(table)] == [("0", "1"), ("1", "1")]
    assert to_markdown(table).startswith(r"**Is 5% of \$x\_1\$ enough?**")
    assert to_markdown(table).count("✓") == 3


def test_latex_is_passed_on_only_where_the_user_says_so(tables, tmp_path):
    latex = {
        "captions": {"table2": {"latex": r"\ours{} with $\alpha$", "text": "Ours with alpha"}},
        "titles": {"deep": r"\ours$_{\text{deep}}$"},
        "headings": {"Accuracy": r"Acc. $\uparrow$"},
        "ticks": {"table2": {"Deep": "deep"}},
    }
    built = tables(**ABLATION, latex=latex)
    table = built.build("table2")
    source = to_latex(table, built.latex)
    for wanted in (r"\caption{{\ours{} with $\alpha$.}}", r"{\ours$_{\text{deep}}$}", r"& {Acc. $\uparrow$} &"):
        assert wanted in source
    assert to_markdown(table).startswith("**Ours with alpha.**")
    assert "ours" not in to_csv(table)

    require_program("pdflatex")
    (tmp_path / "table2.tex").write_text(source)
    with pytest.raises(InputError, match=r"Undefined control sequence.*ours.*`latex.preamble`"):
        compile_tables([tmp_path / "table2.tex"], tmp_path / "tables.pdf", built.latex)
    compile_tables([tmp_path / "table2.tex"], tmp_path / "tables.pdf", LatexSettings(preamble=r"\def\ours{Ours}"))
    assert (tmp_path / "tables.pdf").read_bytes().startswith(b"%PDF")


def test_each_phase_and_the_confusion_matrix_are_in_the_tables_and_the_metrics(tables):
    built = tables(preset="sample", use_variants=["M"], latex={"phase_score": "recall"})
    (row,) = records(built.phases())
    found = [float(row[f"{phase} {score}"]) for phase in ("P1", "P2") for score in ("Precision", "Recall", "Jaccard")]
    assert found == pytest.approx([100, 50, 50, 200 / 3, 100, 200 / 3])
    assert "| 50.0 | 100.0 |  |" in to_markdown(built.phases())
    columns = ("True phase", "P1", "P2", "P2 seconds")
    assert [[row[column] for column in columns] for row in records(built.confusion())] == [
        ["P1", "50.0", "50.0", "2"],
        ["P2", "0.0", "100.0", "4"],
    ]
    metrics = pd.read_parquet("metrics.parquet").query("split == 'test' and protocol == 'pooled'").set_index("metric")
    assert metrics.value[["recall_P1", "f1_P2", "confusion_P1_P2", "confusion_P2_P1"]].tolist() == [50, 80, 2, 0]
    assert not {"recall_P3", "duration_bias"} & set(metrics.index)


def test_a_table_can_have_more_notes_than_there_are_letters():
    lines = [Line(["E"], [f"It is the best at a rate of {rate}."]) for rate in range(60)]
    table = Table("table1", "", "", ["Method"], [Block(None, lines)])
    assert len({table.marks(line) for line in lines}) == 60


def test_no_two_curves_look_alike_when_every_method_has_one():
    assert len({tuple(look.values()) for look in islice(line_looks(), 16)}) == 16


def test_a_variants_ticks_hold_for_each_number_of_training_videos(tables):
    latex = {"ticks": {"table1": {"Deep": "deep"}}}
    built = tables(**ABLATION | {"preset": "paper", "use_datasets": "cholec80"}, training_videos=[2, 4], latex=latex)
    ticked = [row["Method"] for row in records(built.build("table1")) if row["Deep"] == "1"]
    assert ticked == ["deep (2 videos)", "deep (4 videos)"]
