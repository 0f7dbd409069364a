"""What `mosformer run` prints. Its failures are in test_bad_input.py, and its parts in tests/watch/."""

import re
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from tests.support import CHECKOUT
from tests.workflow.support import configure, mosformer_run, snakemake


def test_a_run_prints_a_few_lines_and_ends_with_the_result(finished):
    lines = finished.output.splitlines()
    assert int(re.match(r"Preset demo: (\d+) jobs to run", finished.output)[1]) > 30 > len(lines)
    assert re.search(r"^\d+/\d+ jobs in .* left\. Running: \w+", finished.output, re.MULTILINE)
    assert "The data of BernBypass70 is synthetic." in lines
    assert lines[-1] == "Page:     reports/index.html"
    assert any(line.startswith("Tables:   results/table1.tex") for line in lines[-4:])
    (run_log,) = sorted(finished.folder.glob(".snakemake/log/*"))[:1]
    assert "rule train" in run_log.read_text()


def test_the_closing_table_has_the_scores_of_table_1(finished):
    table = pd.read_csv(finished.folder / "results/table1.csv")
    assert len(table) == 4
    for _, row in table.iterrows():
        scores = " +".join(f"{row[metric]:.1f}" for metric in ("Accuracy", "Precision", "Recall", "F1"))
        assert re.search(rf"^{re.escape(row.Method)}( \(.*\))? +{scores}$", finished.output, re.MULTILINE)


def test_with_nothing_to_do_the_result_is_shown_again(finished):
    first, _, result = mosformer_run(finished.folder).partition("\n")
    assert first == "Nothing to be done: all is up to date."
    assert "Accuracy" in result
    assert finished.output.endswith(result)


def test_snakemakes_own_output_is_one_flag_away(finished):
    output = mosformer_run(finished.folder, "--snakemake-output")
    assert "Building DAG of jobs" in output
    assert "Accuracy" not in output


def test_a_dry_run_and_a_listing_print_what_snakemake_prints(tmp_path):
    configure(tmp_path)

    def lines(output):
        """Jobs come in any order, with the time and a number, and each run has an id and its own flags."""
        return sorted(re.sub(r"^\[.*|(Workflow ID|Command): .*|\d+", "", output, flags=re.MULTILINE).splitlines())

    planned = mosformer_run(tmp_path, "-n", "--until", "synthesise")
    assert "rule synthesise" in planned
    assert lines(planned) == lines(snakemake(tmp_path, "-n", "--until", "synthesise"))
    assert mosformer_run(tmp_path, "--list-rules") == snakemake(tmp_path, "--list-rules")


def test_the_installed_snakemake_has_the_messages_and_names_that_are_looked_for():
    packages = ("snakemake", "snakemake_executor_plugin_slurm", "snakemake_interface_executor_plugins")
    folders = [Path(find_spec(name).origin).parent for name in packages]
    installed = "".join(file.read_text("utf-8") for folder in folders for file in folder.rglob("*.py"))
    ours = (CHECKOUT / "rules/quiet.smk").read_text()
    messages = re.findall(r'[A-Z][\w ]+(?=["|])', "".join(re.findall(r"^[A-Z_, ]+ = .*", ours, re.MULTILINE)))
    assert len(messages) == 6
    assert [text for text in [*messages, "DefaultStreamHandler", "def execute_workflow"] if text not in installed] == []
