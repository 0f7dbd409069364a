"""The output of `mosformer run`: Snakemake's log events go to a monitor, and its own words only to its log file.

This handler is not a logger plugin. A plugin gets each event later, from a queue, when the job may already have
deleted the log of its last try, and it would have to match the same messages. Since it relies on names and messages
that are not public, pyproject.toml caps Snakemake's version, and tests/workflow/test_quiet_run.py looks for each one.
"""

import logging
import os
import re
import shlex
from pathlib import Path

from snakemake_interface_logger_plugins.common import LogEvent

from mosformer.cli import QUIET_VARIABLE
from mosformer.runs.folder import RunFolder
from mosformer.watch.monitor import Monitor, say
from mosformer.watch.progress import WatchedDownload, WatchedJob, WatchedTraining, job_name

# Snakemake has no events for these messages.
INTERRUPTED, TERMINATED = "Terminating processes on user request", "Will exit after finishing currently running jobs"
AFTER_A_FAILURE = ("Exiting because a job execution failed", "At least one job did not complete successfully")
AFTER_A_CLUSTERS_VERDICT = re.compile("For further error details|Detailed failure reason unavailable")


class QuietRun(logging.Handler):
    """It takes over once Snakemake sets out to execute, so listings, `--unlock` and `--report` print as ever."""

    def __init__(self):
        super().__init__()
        self.has_taken_over = self.is_interrupted = False
        self.monitor, self.said = None, set()

    def leaves_to_snakemake(self, record):
        self.has_taken_over |= record.funcName == "execute_workflow" or event_of(record) == LogEvent.WORKFLOW_STARTED
        return not self.has_taken_over

    def emit(self, record):
        try:
            if self.has_taken_over:
                self.follow(record)
        except Exception:  # such as a closed terminal, for which Snakemake would cancel all jobs
            self.handleError(record)

    def follow(self, record):
        match event_of(record):
            case LogEvent.RUN_INFO if hasattr(record, "stats"):
                self.begin({rule: count for rule, count in record.stats.items() if rule != "total"})
            case LogEvent.JOB_INFO:
                self.monitor.started(record.jobid, watched_job(record))
            case LogEvent.JOB_FINISHED:
                self.monitor.finished(record.job_id)
            case LogEvent.PROGRESS if self.monitor:
                self.monitor.total = record.total  # which grows once the best points of grids are known
            case LogEvent.JOB_ERROR if not self.is_interrupted:
                verdict = AFTER_A_CLUSTERS_VERDICT.split(record.rule_msg or "")[0].strip()
                self.monitor.failed([record.jobid], verdict, record.log[1:])
            case LogEvent.GROUP_ERROR if not self.is_interrupted:
                self.monitor.failed([job["jobid"] for job in record.job_error_info], "", record.aux_logs)
            case LogEvent.ERROR if self.monitor and record.exception == "RuleException":
                pass  # the command that failed, which a JOB_ERROR follows
            case LogEvent.ERROR | None:
                self.pass_on(record)

    def begin(self, jobs_by_rule):
        run_log = Path(os.path.relpath(workflow.logger_manager.get_logfile()[-1]))
        self.monitor = Monitor(jobs_by_rule, run_log, on_a_cluster=not workflow.local_exec)
        # What jobs print, such as a launcher's traceback, joins Snakemake's own words.
        shell.prefix(f"set -euo pipefail; exec >>{shlex.quote(str(run_log))} 2>&1; ")
        say(f"Preset {settings.preset}: {self.monitor.total} {'job' if self.monitor.total == 1 else 'jobs'} to run, with logs in {LOGS}/")
        if "download" in jobs_by_rule:
            say(downloads.stage.notice)

    def pass_on(self, record):
        message = record.getMessage().strip()
        self.is_interrupted |= message.startswith(INTERRUPTED)
        matters = record.levelno >= logging.WARNING or message.startswith((INTERRUPTED, TERMINATED))
        if matters and message not in self.said and not any(each in message for each in AFTER_A_FAILURE):
            self.said.add(message)
            say(message)

    def close(self):
        """Snakemake closes its handlers however the run ends. `onsuccess` would miss one with nothing to do."""
        has_taken_over, self.has_taken_over = self.has_taken_over, False
        if self.monitor and has_taken_over:
            self.monitor.close()
        if has_taken_over and workflow.scheduler:
            self.conclude()
        super().close()

    def conclude(self):
        say(self.monitor.ending() if self.monitor else "Nothing to be done: all is up to date.")
        if self.monitor and self.monitor.done < self.monitor.total:
            return
        try:
            print(describe_outcome(), flush=True)
        except Exception as error:  # Snakemake would swallow it
            say(f"mosformer: warning: the result cannot be shown: {error!r}")


def event_of(record):
    return getattr(record, "event", None)


def watched_job(record):
    if not record.log:  # a target that only gathers others
        return WatchedJob(record.rule_name, record.rule_name, None)
    log = Path(record.log[0])
    if record.rule_name == "train":
        return WatchedTraining(job_name(log, LOGS), log, RunFolder(Path(record.output[0]).parent))
    if record.rule_name == "download":
        archive = record.wildcards["id"]
        return WatchedDownload(log, Path(archive), downloads.stage.pending[archive].download.expected_bytes)
    return WatchedJob(record.rule_name, job_name(log, LOGS), log)


def describe_outcome():
    # Only now, since these bring pandas and SciPy, which planning does without.
    from mosformer.stages.pilot import summarise
    from mosformer.watch.outcome import list_outputs, main_table, ranked_points

    dag, parts = workflow.dag, []
    rule_names = {job.rule.name for job in dag.jobs}
    if "pilot" in rule_names:
        parts.append(summarise(PILOTS))
    if "metrics" in rule_names:
        parts.append(main_table(plan.comparison(), TABLES / "metrics.parquet"))
    elif "report_tuning" in rule_names:
        parts.append(ranked_points(grids_job(plan, plan.grids("tables"))))
    named = [job for job in dag.targetjobs if job.rule in dag.targetrules and job.rule.name != "pilot"]
    files = [*sorted(dag.targetfiles), *(file for job in named for file in job.output or job.input)]
    parts.append(list_outputs(Path(file) for file in files if os.path.exists(file)))
    return "\n".join(f"\n{part.rstrip()}" for part in parts if part)


def asks_for_snakemakes_output(output):
    flags = (output.dryrun, output.verbose, output.debug_dag, output.printshellcmds, output.show_failed_logs)
    return any(flags) or output.quiet or output.log_handler_settings


if os.environ.pop(QUIET_VARIABLE, None) and not asks_for_snakemakes_output(workflow.output_settings):
    quiet_run = QuietRun()
    for own_handler in logger.handlers:
        if own_handler.name == "DefaultStreamHandler":
            own_handler.addFilter(quiet_run.leaves_to_snakemake)
    logger.addHandler(quiet_run)
