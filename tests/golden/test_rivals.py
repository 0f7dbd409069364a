"""What each version of a rival's stage, or of a memory of the evidence, computes.

If this fails, mend the code, or raise that version.
"""

import json
from itertools import islice
from pathlib import Path

import pytest

from mosformer.methods.catalogue import METHODS
from mosformer.training.trainer import Trainer
from tests.methods.support import easy_videos, small_model, small_training, without_dropout
from tests.support import new_task

EXPECTED = json.loads(Path(__file__).with_name("rivals.json").read_text())
STAGES = [
    *("tecno_trunk", "tecno", "mtms_tcn_trunk", "mtms_tcn", "trans_svnet_trunk", "trans_svnet_tcn", "trans_svnet"),
    *("tmrnet_bank", "tmrnet", "lovit_trunk", "testra", "lovit", "skit"),
    *("hmm", "evidence", "evidence_offline", "tuned_encoder"),
]


def compute(name):
    """The losses of three steps, and the probabilities of a video's last second before them."""
    model = without_dropout(small_model(name))  # which values are dropped depends on the processor
    data = easy_videos(model)
    found = model.stream().recognise(data.videos[:1], 8)[0][-1].tolist()
    trainer = Trainer(new_task(model, data, small_training(name)), 64)
    for batch in islice(trainer.task.batches(), 3):
        trainer.step(batch)
        found.append(trainer.epoch_loss.item() / batch.size)
        trainer.epoch_loss.zero_()
    return found


@pytest.mark.parametrize("name", STAGES)
def test_predictions_and_first_steps(name):
    assert compute(name) == pytest.approx(EXPECTED[f"{name} {METHODS[name].version}"], rel=5e-3)
