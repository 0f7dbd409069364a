import pytest

from mosformer.layers import timing
from mosformer.stages.pilot import PILOT_RECORD, PilotJob, summarise, time_training
from mosformer.training.task import Task
from mosformer.training.trainer import Trainer
from tests.training.support import training_job

A_STEP, A_FRAME = 90, 2  # seconds, on a clock that only the work moves


@pytest.mark.parametrize(("is_last_stage", "encoded"), [(True, 0), (False, 33)])
def test_the_pilot_projects_the_hours(tmp_path, monkeypatch, is_last_stage, encoded):
    clock, step, recognise = [0.0], Trainer.step, Task.recognise

    def timed_step(trainer, batch):
        clock.append(1000 if trainer.progress.steps == 0 else A_STEP)  # the first step compiles
        step(trainer, batch)

    def timed_recognise(task, videos):
        clock.append(A_FRAME * sum(map(len, videos)))
        return recognise(task, videos)

    monkeypatch.setattr(Trainer, "step", timed_step)
    monkeypatch.setattr(Task, "recognise", timed_recognise)
    monkeypatch.setattr(timing, "perf_counter", lambda: sum(clock))
    job = training_job(tmp_path, epochs=7, validate_every=2)
    time_training(PilotJob(train=job, is_last_stage=is_last_stage, versions={}), record := tmp_path / "pilot.json")

    # 33 training seconds make 5 steps an epoch. The 29 of validation are recognised after 4 epochs, and at the end.
    hours = (7 * 5 * A_STEP + (5 * 29 + encoded) * A_FRAME) / 3600
    found = PILOT_RECORD.read_json(record)
    assert (found["hours"], found["clips_per_second"]) == pytest.approx((hours, 8 / A_STEP))
    assert f"Projected: {2 * hours:.2f} " in summarise({"seed 0": record, "seed 1": record})
