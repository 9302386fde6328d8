"""Python and its other engines survive whatever a codelet does."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import ipu_emulator as ipu
from ipu_emulator.execution import worker
from tests.emulator.support import small_graph, variable


def peek(index, **options):
    graph = small_graph()
    x, y = variable(graph, "x", 3, 0, [1, 2, 3]), variable(graph, "y", 2)
    step = graph.add_compute_set()
    graph.add_vertices(step, "Peek", [1, 3], {"x": x, "y": y.split(), "index": [0, index]})
    return ipu.Engine(graph, ipu.Execute(step), **options)


def answer(engine):
    engine.run()
    return engine.read("y")[1]


@pytest.mark.parametrize("checks", [True, False])
@pytest.mark.parametrize(("index", "check"), [(-7, "crash"), (-8, "hang")])
def test_other_engines_outlive_a_fault(checks, index, check):
    bystander = peek(2, checks=False)
    assert answer(bystander) == 3
    with pytest.raises(ipu.CodeletError) as caught:
        peek(index, checks=checks, timeout=0.2).run()
    assert (caught.value.check, caught.value.vertex, caught.value.tile) == (check, "Peek", 3)
    bystander.write("x", [4, 5, 6])
    assert answer(bystander) == 6


def test_a_worker_that_was_killed_is_replaced():
    engine = peek(1)
    engine.run()
    process = worker._pool.worker.process
    process.kill()
    process.wait()
    assert answer(engine) == 2


def test_an_interrupt_stops_the_run():
    stuck = peek(-8)
    timer = threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            stuck.run()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert answer(peek(1)) == 2


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_has_tiles_of_its_own():
    engine = peek(1, checks=False)
    assert answer(engine) == 2

    def child():
        engine.write("x", [7, 8, 9])
        os._exit(int(answer(engine)))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode == 8
    assert answer(engine) == 2


def test_threads_share_the_worker():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda k: answer(peek(k % 3)), range(30))) == [1, 2, 3] * 10


def test_engines_give_their_resources_back():
    answer(peek(0))
    before = len(os.listdir("/dev/fd")), len(worker._pool.worker.loaded)
    for _ in range(20):
        answer(peek(0))
    assert len(os.listdir("/dev/fd")) <= before[0]
    assert len(worker._pool.worker.loaded) <= before[1]
