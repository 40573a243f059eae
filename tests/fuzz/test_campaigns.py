import json
import os
import signal
import subprocess
import time

import pytest
from hypothesis import given, settings

from tests.fuzz.bugs import mailbox_board
from tests.support import POWER_UP, VPUEMU
from vpuemu import Board
from vpuemu.fuzz import check_sequence, fuzz_sequences, strategies


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_campaign_resumes(tmp_path, stop, status):
    board, out = mailbox_board(tmp_path), tmp_path / "out"
    command = [*VPUEMU, "fuzz", "sequences", "--board", board, "--out", out, "--workers", "2", "--json", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as campaign:
        while len(list(out.glob("corpus/*.seq"))) < 20 and campaign.poll() is None:
            time.sleep(0.05)
        campaign.send_signal(stop)
        printed = campaign.stdout.read()  # It ends only when the workers have gone too.
    assert campaign.returncode == status
    assert stop == signal.SIGKILL or json.loads(printed)["interrupted"]

    (out / "corpus/mine.seq").write_text("write NO.SUCH 1\n")
    result = fuzz_sequences(board={"name": board}, runs=len(list(out.glob("corpus/*.seq"))), out=out)
    assert result.corpus >= 15 and "1 files" in result.notes[0] and (out / "corpus/mine.seq").exists()


def test_local_workers_outlive_the_death_of_one(tmp_path):
    import multiprocessing

    killed = []

    def kill_one(result):
        if result.runs and not killed:
            killed.append(multiprocessing.active_children()[0].kill())

    result = fuzz_sequences(
        board={"name": mailbox_board(tmp_path)}, runs=4000, workers=2, out=tmp_path / "o", progress=kill_one
    )
    assert killed and result.runs == 4000


def test_a_cluster_finishes_with_a_worker_killed_midway(tmp_path):
    from distributed import Client, LocalCluster

    killed = []
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        victim = next(iter(client.run(os.getpid).values()))

        def kill_one(result):
            if result.runs and not killed:
                killed.append(os.kill(victim, signal.SIGKILL))

        board = {"name": mailbox_board(tmp_path, "abort-stays-busy")}
        result = fuzz_sequences(
            board=board, runs=4000, scheduler=cluster.scheduler_address, out=tmp_path / "o", progress=kill_one
        )
    assert killed and result.runs == 4000
    assert [failure.kind for failure in result.failures] == ["invariant"]


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(strategies.sequences(start=POWER_UP), strategies.faults())
def test_strategies_give_what_a_board_takes(steps, fault):
    with Board(faults=fault) as board:
        check_sequence(board, steps)
        assert board.run_sequence(steps).virtual_ns >= 1_000_000
