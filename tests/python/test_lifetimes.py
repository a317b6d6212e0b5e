"""Memory lives as long as someone uses it, and is released once, on any thread."""

import threading
import weakref

import devbuf_demo as demo
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import tvm_ffi
from support import Producer, floats, run_python


@pytest.mark.parametrize("take", [np.from_dlpack, torch.from_dlpack, tvm_ffi.from_dlpack])
def test_an_array_lives_until_its_last_consumer_is_gone(take):
    array = floats(4)
    alive = weakref.ref(array)
    first = take(demo.echo(array))
    second = take(demo.echo(first))
    del array, first
    assert alive() is not None and demo.total(second) == 6
    del second
    assert alive() is None


@pytest.mark.parametrize("max_version", [None, (1, 4)])
def test_an_unconsumed_capsule_releases_its_memory(max_version):
    producer = Producer(floats(4), [4])
    capsule = demo.scale(producer, 1).__dlpack__(max_version=max_version)
    assert producer.deletions == 0
    del capsule
    assert producer.deletions == 1


def test_a_capsule_that_an_exception_frees_leaves_the_exception_alone():
    producer = Producer(floats(4), [4])
    with pytest.raises(ZeroDivisionError):
        print(demo.echo(producer).__dlpack__(max_version=(1, 4)), 1 / 0)
    assert producer.deletions == 1


def test_an_object_that_an_exception_frees_leaves_the_exception_alone():
    producer = Producer(floats(4), [4])
    with pytest.raises(ZeroDivisionError):
        print(demo.echo(producer), 1 / 0)
    assert producer.deletions == 1


def test_a_failed_call_releases_the_arguments_that_it_had_taken():
    producer = Producer(floats(4), [4])
    with pytest.raises(TypeError):
        demo.add_into(producer, np.zeros(4))
    assert producer.deletions == 1


@pytest.mark.parametrize("wrap", [lambda a: a, torch.from_numpy, tvm_ffi.from_dlpack])
def test_a_rust_thread_releases_an_argument(wrap):
    array, released, threads = floats(4), threading.Event(), []
    weakref.finalize(array, lambda: (threads.append(threading.get_ident()), released.set()))
    held = demo.hold_mut(wrap(array))
    del array
    assert not released.is_set()
    held.release_on_thread(0)
    assert released.wait(30) and threads != [threading.get_ident()]


@pytest.mark.parametrize("take", [np.from_dlpack, torch.from_dlpack, jnp.from_dlpack])
def test_another_python_thread_releases_an_export(take):
    released, array = threading.Event(), np.from_dlpack(demo.arange(4))
    box = [take(demo.echo(Producer(array, [4], on_delete=released.set)))]
    assert not released.is_set()
    thread = threading.Thread(target=box.clear)
    thread.start()
    thread.join()
    assert released.wait(30)


def test_feeding_a_result_back_keeps_the_first_memory_alive():
    array = floats(4)
    alive = weakref.ref(array)
    first = demo.scale(array[:], 1)
    between = demo.freeze(first)
    last = demo.echo(between)
    del array, first, between
    assert np.from_dlpack(last).tolist() == [0, 1, 2, 3]
    del last
    assert alive() is None


@pytest.mark.parametrize(
    "step", ["demo.scale(x, 1)", "demo.echo(x)", "np.from_dlpack(demo.echo(x))"]
)
def test_a_long_chain_of_results_is_freed_without_overflowing_the_stack(step):
    printed = run_python(f"""
        import weakref, devbuf_demo as demo, numpy as np

        x = np.ones(4, np.float32)
        alive = weakref.ref(x)
        for _ in range(50_000):
            x = {step}
        del x
        print(alive())
    """)
    assert printed == "None\n"


@pytest.mark.parametrize(
    ("device", "step"),
    [
        ("cpu", "demo.scale(x, 1)"),
        ("cpu", "demo.echo(x)"),
        ("cuda:0", "demo.echo(x)"),
        ("cuda_pinned:0", "demo.echo(x)"),
        ("cuda_managed:0", "demo.echo(x)"),
        ("opencl:0", "demo.echo(x)"),
    ],
)
def test_feeding_our_own_result_back_keeps_nothing(device, step):
    printed = run_python(f"""
        import resource, devbuf_demo as demo, numpy as np

        def kibibytes_after(steps):
            global x
            for _ in range(steps):
                x = {step}
            return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() >> 10

        x = demo.to_device(np.ones(4, np.float32), "{device}")
        before = kibibytes_after(100)
        print(kibibytes_after(20_000) - before, np.array(x).sum())
    """)
    growth, total = map(float, printed.split())
    assert growth < 500 and total == 4


def test_an_argument_that_is_our_own_object_can_be_adopted_by_another_device():
    ours = demo.scale(floats(6)[2:].reshape(2, 2).T, 1)
    assert np.from_dlpack(demo.opencl_scale(ours, 2)).tolist() == [[4, 8], [6, 10]]
    assert np.from_dlpack(ours).tolist() == [[4, 8], [6, 10]]


def test_the_interpreter_exits_with_everything_alive():
    printed = run_python("""
        import devbuf_demo as demo, jax.numpy as jnp, numpy as np, pyarrow as pa, torch, tvm_ffi

        sources = [np.ones(4), torch.ones(4), jnp.ones(4), pa.array([1.0])]
        sources.append(tvm_ffi.from_dlpack(np.ones(4)))
        objects = [demo.echo(source) for source in sources] + [demo.arange(4)]
        takers = np.from_dlpack, torch.from_dlpack, jnp.from_dlpack, tvm_ffi.from_dlpack
        taken = [take(ours) for take in takers for ours in objects]
        taken += [ours.__dlpack__(max_version=(1, 4)) for ours in objects]
        taken.append(taken)
        print(len(taken))
    """)
    assert printed == "31\n"


def test_a_deleter_is_not_called_once_the_interpreter_is_exiting():
    printed = run_python("""
        import atexit, devbuf_demo as demo
        from support import Producer, floats

        def producer(name):
            return Producer(floats(4), [4], on_delete=lambda: print(name))

        # Registered first, so it runs after the hook that the first import registers.
        atexit.register(lambda: (kept.clear(), print("cleared")))
        demo.echo(producer("early"))
        kept = [demo.echo(producer("late"))]
    """)
    assert printed.split() == ["early", "cleared"]


def test_rust_threads_release_arguments_while_the_interpreter_exits():
    printed = run_python("""
        import sys, devbuf_demo as demo, numpy as np

        # This thread keeps the GIL, so the early ones are waiting for it when the exit begins.
        sys.setswitchinterval(60)
        for delay in range(100):
            demo.hold(np.ones(4, np.float32)).release_on_thread(delay // 2)
        sys.stdout.write("done")
    """)
    assert printed == "done"
