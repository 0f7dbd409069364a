import pyarrow.parquet as pq
import yaml

from mosformer.config.settings import load_settings
from mosformer.plan.plan import Plan
from mosformer.report.style import panel_title
from mosformer.report.tables import published_for, table_names
from tests.support import EVIDENCE, RIVALS
from tests.workflow.support import snakemake


def test_every_output_of_the_tools_preset_says_what_its_input_was(shared, tmp_path):
    cholec80 = {"source": str(shared / "data/cholec80-tools.zip"), "splits": {"train": "video01", "test": "video04"}}
    settings = {"preset": "tools", "use_variants": "TeCNO", "variants": {"TeCNO": {"training": {"epochs": 1}}}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({**settings, "datasets": {"cholec80": cholec80}}))
    snakemake(tmp_path, "results/table1.tex", "reports/index.html")

    assert len(list(tmp_path.glob("results/tools/logs/read_features/*/*.log"))) == 1  # One job reads all the files.
    assert not (tmp_path / "results/tools/logs/extract").exists()
    said, results = "annotated tools, not video", tmp_path / "results/tools"
    for path in [*results.glob("table1.*"), tmp_path / "reports/index.html"]:
        assert said in path.read_text()
    for path in [*results.glob("metrics*.parquet"), *results.glob("runs/*/*/1/predictions.parquet")]:
        assert said in pq.read_schema(path).metadata[b"mosformer"].decode()


def test_quoted_rows_never_stand_beside_tools():
    comparison = Plan(load_settings({"preset": "tools"})).comparison()
    (panel,) = comparison.panels
    assert [row.variant for row in panel.rows] == ["baseline", "M", "M+", *RIVALS, *EVIDENCE]
    assert published_for(panel) == []
    assert "reproduction" not in table_names(comparison)
    assert panel_title(panel) == "Cholec80 (annotated tools, not video)"
