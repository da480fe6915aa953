"""Sharing batches and taking turns, told by the order of the batches and not by a clock."""

import threading

import pytest
from servers import wait_until

from hf_dual.serve.scheduler import Scheduler, Step


class Work:
    """Its first batch waits to be released."""

    def __init__(self):
        self.batches, self.release = [], threading.Event()

    def __call__(self, items):
        self.batches.append(items)
        assert self.release.wait(30)
        if "bad" in items:
            raise KeyError("bad")
        return [item.upper() for item in items]


def task(work, items):
    return (yield Step(work, items, [100] * len(items)))


@pytest.fixture
def busy():
    """A scheduler that is at the first batch of a long task, with its work and that task's future."""
    scheduler, work = Scheduler(), Work()
    long = scheduler.submit(task(work, [f"long {number}" for number in range(200)]))
    wait_until(lambda: work.batches)
    yield scheduler, work, long
    work.release.set()
    scheduler.close()


def test_short_requests_share_the_next_batch_and_the_long_one_goes_on(busy):
    scheduler, work, long = busy
    short = [scheduler.submit(task(work, [f"short {number}"])) for number in range(16)]
    work.release.set()
    assert [one.result() for one in short] == [[f"SHORT {number}"] for number in range(16)]
    assert long.result() == [f"LONG {number}" for number in range(200)]
    kinds = [item.split()[0] for item in work.batches[1]]
    assert kinds.count("short") == 16 and 0 < kinds.count("long") < len(work.batches[0]) < 20


def test_other_work_gets_its_turn_before_the_long_task_ends(busy):
    scheduler, work, long = busy
    other = scheduler.submit(task(lambda items: [len(work.batches)], ["a"]))
    work.release.set()
    assert other.result()[0] == 1 and len(long.result()) == 200


def test_one_requests_fault_is_not_anothers(busy):
    scheduler, work, long = busy
    bad, good = (scheduler.submit(task(work, [item])) for item in ("bad", "good"))
    work.release.set()
    assert isinstance(bad.exception(), KeyError) and good.result() == ["GOOD"] and len(long.result()) == 200


def test_the_rest_of_a_cancelled_task_is_dropped(busy):
    scheduler, work, long = busy
    long.cancel()
    work.release.set()
    assert scheduler.submit(task(work, ["a"])).result() == ["A"] and len(work.batches) == 2
