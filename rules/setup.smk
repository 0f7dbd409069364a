"""The plan that follows from the settings."""

import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

from mosformer.errors import BAD_INPUT_STATUS, InputError, describe
from mosformer.plan.start import handed_down_plan, plan_workflow
from mosformer.report.tables import table_names
from mosformer.runs.project_lock import hold_project, note_use_of_a_cluster

if workflow.is_main_process:
    hold_project(clear_leftovers=True)


@contextmanager
def exit_on_bad_input():
    """Snakemake would bury the message in a traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"mosformer: error: {describe(error)}", file=sys.stderr)
        sys.exit(BAD_INPUT_STATUS)


with exit_on_bad_input():
    # A cluster's jobs read this file again. They only carry out what the main process has planned.
    plan = plan_workflow(config) if workflow.is_main_process else handed_down_plan()

settings = plan.settings
DOWNLOADS = Path(settings.download_folder).expanduser()
RESULTS, LOGS = plan.results, plan.results / "logs"
TABLES, REPORTS = plan.tables, plan.reports  # An experiment has its own two.
TABLE_NAMES = table_names(plan.comparison())

# Jobs get this Python and this copy of the package, whether or not the environment was activated.
for variable, first in {"PATH": Path(sys.executable).parent, "PYTHONPATH": workflow.basedir}.items():
    os.environ[variable] = os.pathsep.join(filter(None, [str(first), os.getenv(variable)]))
