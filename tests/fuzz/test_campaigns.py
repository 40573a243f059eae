import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import pytest
from hypothesis import given, settings

from tests.fuzz.bugs import mailbox_board
from tests.support import POWER_UP, VPUEMU
from vpuemu import Board
from vpuemu.fuzz import check_sequence, fuzz_sequences, strategies
from vpuemu.fuzz.workers import start_workers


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
    killed = []

    def kill_one(result):
        if result.runs and not killed:
            killed.append(multiprocessing.active_children()[0].kill())

    result = fuzz_sequences(
        board={"name": mailbox_board(tmp_path)}, runs=4000, workers=2, out=tmp_path / "o", progress=kill_one
    )
    assert killed and result.runs == 4000


@pytest.mark.parametrize("death", ["before_its_order", "while_it_answers"])
def test_a_dead_worker_neither_kills_nor_hangs_the_campaign(death):
    script = """
import multiprocessing, os, signal, sys
from concurrent.futures import BrokenExecutor
from multiprocessing.connection import Connection
from vpuemu.fuzz.workers import start_workers

def before_its_order():
    for each in multiprocessing.active_children():
        each.kill(), each.join()
    workers.executor.submit(len, "").exception()
    return workers.executor.submit(len, bytes(1 << 22))

def answer_by_half():
    send = Connection._send
    Connection._send = lambda self, data: (send(self, data[: len(data) // 2 + 4]), os._exit(1))
    return bytes(1000)

def while_it_answers():
    return workers.executor.submit(answer_by_half)

signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # As many scripts and some libraries do.
with start_workers(2, None) as workers:
    assert workers.executor.submit(len, "a").result() == 1
    assert isinstance(globals()[sys.argv[1]]().exception(), BrokenExecutor)
    assert workers.executor.submit(len, "ab").result() == 2
"""
    subprocess.run([sys.executable, "-c", script, death], check=True, timeout=60)


def test_an_error_in_a_worker_is_raised_with_its_traceback():
    with start_workers(2, None) as workers, pytest.raises(ValueError, match="Traceback") as raised:
        workers.executor.submit(int, "x").result()
    assert "invalid literal" in str(raised.value)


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
