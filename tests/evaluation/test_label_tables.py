import pyarrow as pa

from mosformer.formats.tables import PHASE_COLUMNS, phases_by_video


def test_rows_in_any_order_go_to_their_own_video_and_second():
    table = pa.table([["b", "a", "b", "c", "a"], [3, 1, 0, 0, 0], [4, 2, 5, 6, 1]], schema=PHASE_COLUMNS)
    found = [(video, phases.tolist()) for video, phases in phases_by_video(table).items()]
    assert found == [("b", [5, -1, -1, 4]), ("a", [1, 2]), ("c", [6])]


def test_a_table_without_rows_has_no_videos():
    assert phases_by_video(PHASE_COLUMNS.empty_table()) == {}
