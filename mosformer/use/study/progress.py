"""What a run of `predict` has done, so that the next one can go on. It holds no names."""

import logging
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from mosformer.errors import InputError
from mosformer.formats.files import Format
from mosformer.formats.parquet import read_table, write_table
from mosformer.use.outputs import Part, Prediction

log = logging.getLogger(__name__)

KEPT_PREDICTION = Format("kept prediction", 1)
FOLDER = ".mosformer-progress"


class Progress:
    """Whatever cannot be read here is just done again."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def recall(self, key: str, blank: Prediction) -> Prediction | None:
        """`blank`, with the seconds and the parts' starts that were kept."""
        with suppress(InputError):
            table, details = read_table(self.folder / f"{key}.parquet", KEPT_PREDICTION)
            parts = [Part("", start) for start in details["starts"]]
            return blank._replace(
                phases=table["phase"].to_numpy(), confidences=table["confidence"].to_numpy(), parts=parts
            )
        return None

    def keep(self, key: str, prediction: Prediction) -> None:
        table = pa.table({"phase": prediction.phases, "confidence": prediction.confidences})
        starts = [part.start for part in prediction.parts]
        try:
            write_table(self.folder / f"{key}.parquet", table, KEPT_PREDICTION, starts=starts)
        except OSError as error:
            log.warning("%s: %s, so a later run does this again", self.folder, error.strerror)
