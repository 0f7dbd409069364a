"""The stage that writes the model to use, which is trained on all labelled videos, and its card."""

from pathlib import Path

from mosformer.config.section import Section
from mosformer.config.splits import SPLITS
from mosformer.formats.files import write_text
from mosformer.plan.final import PlannedFinal
from mosformer.runs.comparison import Comparison, Panel, StalePolicy
from mosformer.stages import Files, WorkflowStage
from mosformer.stages.reports import scored_files


class FinalJob(Section):
    """Each panel has the chosen row, and then its offline form if it has one."""

    trained: Panel  # on all videos
    held_out: Panel
    reviewed: int
    licences: dict[str, str]
    stale: StalePolicy


def final(job: FinalJob, model_file: Path, card_file: Path) -> None:
    from mosformer.methods.models import load_run, save_final
    from mosformer.report.card import card_as_markdown, make_card

    stale = job.stale.require_current(Comparison(panels=[job.trained, job.held_out]))
    card = make_card(job.trained, job.held_out, job.reviewed, job.licences, stale)
    model, *offline = (load_run(row.runs[0].stages[-1].model) for row in job.trained.rows)
    save_final(model, offline[0] if offline else None, card, model_file)
    write_text(card_file, card_as_markdown(card))


class FinalStage(WorkflowStage[PlannedFinal]):
    work, outputs = final, ["{tables}/final/{id}.safetensors", "{tables}/final/{id}.md"]

    def planned(self) -> dict[str, PlannedFinal]:
        return self.plan.finals

    def is_done(self, final: PlannedFinal, output: Path) -> bool:
        """It takes only seconds, so it is made again whenever an input is, as the reports are."""
        return False

    def inputs(self, final: PlannedFinal) -> Files:
        models = [run.folder.model for run in final.runs]
        return [*models, *final.fold.tables(*SPLITS), *scored_files([final.held_out])]

    def job(self, final: PlannedFinal) -> FinalJob:
        return FinalJob(
            trained=final.trained,
            held_out=final.held_out,
            reviewed=len(final.fold.dataset.reviewed),
            licences=final.licences,
            stale=self.plan.stale_policy,
        )
