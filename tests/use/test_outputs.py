import numpy as np
import pandas as pd

from mosformer.predict import WRITERS, Prediction


def test_a_phases_name_stays_text_in_a_spreadsheet(tmp_path):
    WRITERS[".csv"](Prediction("video", ["=1+1", "b"], np.array([0, 1]), np.ones(2)), tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").phase_name.tolist() == ["'=1+1", "b"]


def test_an_offline_models_csv_says_so(tmp_path):
    WRITERS[".csv"](
        Prediction("video", ["a", "b"], np.array([0, 1]), np.ones(2), is_offline=True), tmp_path / "out.csv"
    )
    assert pd.read_csv(tmp_path / "out.csv").offline.tolist() == [True, True]
