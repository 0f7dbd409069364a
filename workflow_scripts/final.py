from pathlib import Path

from mosformer.evaluation.long_form import require_current
from mosformer.formats.files import write_text
from mosformer.methods.models import load_run, save_final
from mosformer.plan.jobs import FinalJob
from mosformer.report.card import card_as_markdown, make_card
from mosformer.runs.comparison import Comparison
from workflow_scripts.job import run


def final(job: FinalJob, model_file: Path, card_file: Path) -> None:
    stale = {*job.known_stale, *require_current(Comparison(panels=[job.trained, job.held_out]), job.accept_stale)}
    card = make_card(job.trained, job.held_out, job.reviewed, job.licences, stale)
    model, *offline = (load_run(row.runs[0].stages[-1].model) for row in job.trained.rows)
    save_final(model, offline[0] if offline else None, card, model_file)
    write_text(card_file, card_as_markdown(card))


if __name__ == "__main__":
    run(final)
