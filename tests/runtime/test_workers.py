"""Forked workers give what one process gives, and end with it."""

import os
import subprocess
import sys
from itertools import islice

import psutil
import pytest
from builders import PAIRS, new_pair, new_trainer

from hf_dual.data import batching
from hf_dual.errors import InputError
from hf_dual.runtime import workers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="there are workers only on Linux")


def test_work_is_spread_in_order_and_only_where_it_is_allowed():
    def work(numbers):
        return [(number**2, os.getpid()) for number in numbers]

    with workers.allowed(3):
        squares, processes = zip(*workers.spread(work, range(301)), strict=True)
    assert squares == tuple(number**2 for number in range(301)) and os.getpid() not in processes
    assert {process for _, process in workers.spread(work, range(301))} == {os.getpid()}


def test_an_error_reaches_the_caller():
    def work(numbers):
        raise InputError(f"Row {numbers[0]} is wrong.")

    with workers.allowed(2), pytest.raises(InputError, match="Row 0 is wrong"):
        workers.spread(work, range(200))


def test_batches_that_are_made_ahead_are_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(batching, "POOL_SIZE", 150)
    trainer = new_trainer(new_pair(), tmp_path, PAIRS, phrase_share=0.5, hint_share=0.5)
    plain, ahead = trainer.batcher(), trainer.batcher()
    ahead.works_ahead = True
    expected = list(islice(plain, 60))
    with workers.allowed(2):
        assert list(islice(ahead, 60)) == expected
        assert ahead.batches_in_pools == plain.batches_in_pools and len(plain.batches_in_pools) > 2
        assert list(islice(ahead.after(25), 35)) == expected[25:]


def test_workers_end_when_their_parent_is_killed():
    code = """
import itertools, time
from hf_dual.runtime import workers
with workers.allowed(2):
    print(next(results := workers.ahead(abs, itertools.count())), flush=True)
    time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children()
        parent.kill()
    _, left = psutil.wait_procs(children, timeout=5)
    assert len(children) == 2 and all(child.status() == psutil.STATUS_ZOMBIE for child in left)
