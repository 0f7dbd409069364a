import os
import socket
import subprocess

from mosformer.formats.jobs import HEARTBEAT, beating, read_heartbeat


def test_it_is_there_only_while_the_work_lasts(tmp_path):
    with beating(path := tmp_path / "beat", lambda: {"step": 3}):
        assert read_heartbeat(path)["step"] == 3
    assert list(tmp_path.iterdir()) == []


def test_a_killed_process_of_this_host_is_known_to_be_dead_at_once(tmp_path):
    (ended := subprocess.Popen(["true"])).wait()
    HEARTBEAT.write_json(path := tmp_path / "beat", host=socket.gethostname(), pid=ended.pid)
    assert read_heartbeat(path) is None


def test_a_process_of_another_host_is_judged_by_the_files_age(tmp_path):
    HEARTBEAT.write_json(path := tmp_path / "beat", host="another node", pid=1)
    os.utime(path, (2**32, 2**32))
    assert read_heartbeat(path)
    os.utime(path, (0, 0))
    assert read_heartbeat(path) is None
