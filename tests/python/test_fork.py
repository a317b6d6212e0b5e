"""A forked child works, whatever the parent's other threads were doing."""

import textwrap

import pytest
from support import run_python

PRELUDE = """
import multiprocessing, os, signal, sys, threading, time, traceback, warnings
import devbuf_demo as demo, numpy as np
from support import Producer, floats

warnings.simplefilter("ignore", DeprecationWarning)

def work(length=4):
    out = floats(length)
    demo.add_into(out, demo.echo(demo.arange(length)))
    return demo.total(np.from_dlpack(demo.scale(out, 1)))

def in_child(check):
    wait_for(start_child(check))

def wait_for(child):
    assert os.waitpid(child, 0)[1] == 0, "the child hung or failed"

def start_child(check):
    if child := os.fork():
        return child
    signal.alarm(20)
    try:
        check()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)

def expect(value, expected):
    assert value == expected

def keep_busy(task):
    def repeat():
        while not stop.is_set():
            task()
    threading.Thread(target=repeat).start()

stop = threading.Event()
threading._register_atexit(stop.set)
"""


def run(code):
    return run_python(PRELUDE + textwrap.dedent(code))


def test_a_child_can_borrow_while_other_threads_were_returning_borrows():
    run("""
        def release_without_the_gil():
            demo.add_into(demo.arange(1), demo.arange(1))

        work()
        for _ in range(3):
            keep_busy(release_without_the_gil)
        sys.setswitchinterval(1e-4)
        for _ in range(150):
            in_child(lambda: expect(work(), 12))
    """)


def test_a_child_works_if_another_thread_was_making_the_first_call():
    run("""
        # So this thread takes over whenever the other lets go of the GIL.
        sys.setswitchinterval(1e-6)
        first, children = threading.Thread(target=lambda: demo.total(array)), []
        array = floats(4)
        first.start()
        while first.is_alive():
            # This keeps the GIL, and gives the other thread time to reach what it will wait in.
            sum(range(100_000))
            children.append(start_child(lambda: expect(work(), 12)))
        for child in children:
            wait_for(child)
    """)


def test_a_pool_of_forked_workers_computes_beside_busy_threads():
    run("""
        for length in 4, 1 << 20:
            keep_busy(lambda length=length: work(length))
        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
            lengths = [4, 1 << 20] * 4
            totals = pool.map_async(work, lengths, 1).get(100)
        expect(totals, [work(length) for length in lengths])
    """)


def test_a_child_inherits_borrows_and_can_end_those_that_it_reaches():
    run("""
        import pytest

        mine, running = floats(4), floats(4)
        held = [demo.hold_mut(mine)]

        def check():
            with pytest.raises(BufferError, match="already borrowed"):
                demo.total(mine)
            held.clear()
            expect(demo.total(mine), 6)
            with pytest.raises(BufferError, match="forked child.*pass a copy"):
                demo.total(running)
            demo.scale(running.copy(), 2)

        def fill():
            while True:
                try:
                    return demo.slow_fill(running, 1, 3000)
                except BufferError:
                    pass

        threading.Thread(target=fill).start()
        with pytest.raises(BufferError):
            while True:
                demo.count(running)
        in_child(check)
    """)


def test_a_child_exits_without_waiting_for_a_deleter_that_its_parent_was_running():
    printed = run("""
        import atexit

        def report():
            if is_child:
                print(time.monotonic() - started[0] < 4, flush=True)
                os._exit(0)

        # These run on both sides of the hook that waits, for five seconds at most.
        atexit.register(report)
        deleting, started = threading.Event(), []
        slow = Producer(floats(4), [4], on_delete=lambda: (deleting.set(), stop.wait()))
        demo.hold(slow).release_on_thread(0)
        atexit.register(lambda: started.append(time.monotonic()))
        deleting.wait()
        if not (is_child := os.fork() == 0):
            os.wait()
    """)
    assert printed == "True\n"


@pytest.mark.parametrize("device", ["cuda:0", "opencl:0"])
def test_a_child_refuses_an_inherited_device_buffer_and_can_drop_it(device):
    run(f"""
        import pytest

        kept = [demo.echo(demo.to_device(floats(4), "{device}"))]

        def check():
            with pytest.raises(RuntimeError, match="forked"):
                demo.to_device(floats(4), "{device}")
            kept.clear()
            expect(work(), 12)

        in_child(check)
        expect(np.array(kept[0]).tolist(), [0, 1, 2, 3])
    """)
