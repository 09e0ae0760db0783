"""The embedded engine as a guest in someone else's process. Its results are tested elsewhere."""

import importlib.util
import os
import pickle
import platform
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from oracle import assert_same, codes, gaussian, run_python, start_python

import quantwire as qw

SANITIZED = "asan" in os.getenv("LD_PRELOAD", "")

# Long enough to be split among threads.
X = gaussian((1024, 1024))

# Jobs of many seconds, on pages that are never written and so take no memory.
ENDLESS = """
    import mmap
    def untouched(count, dtype):
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000  # MAP_NORESERVE
        return np.frombuffer(mmap.mmap(-1, count * np.dtype(dtype).itemsize, flags), dtype)
    c = qw.Client.embedded(2)
    zeros = untouched(1 << 35, "f4")
    def endless(job, **options):
        if job == "observe":
            return c.observe(zeros, **options)
        if job == "strided":
            return c.observe(zeros[::2], **options)
        scale = {"given scale": 1, "computed scale": None}[job]
        return c.quantize(zeros, "int2", scale=scale, out=untouched(1 << 33, "u1"), **options)
"""
JOBS = ["given scale", "computed scale", "observe", "strided"]


def test_it_describes_itself_and_survives_pickling():
    with qw.Client.embedded(3) as client, pickle.loads(pickle.dumps(client)) as copy:
        assert copy.capabilities() == client.capabilities()
        assert (copy.capabilities().threads, repr(copy)) == (3, "Client.embedded(threads=3)")
        q = pickle.loads(pickle.dumps(copy.quantize(X, "int8", scale=0.02)))
        assert_same(q.data, codes(X, 0.02))
        assert (q.report.count, q.report.lane) == (X.size, "embedded")
        assert client.empty((2, 3), "int8").flags.owndata


def test_the_example_of_the_page_runs():
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    names = {"qw": qw, "x": X}
    exec(re.search(r"^## Embedded\n.*?^```python\n(.*?)^```", page, re.M | re.S)[1], names)
    assert_same(names["rows"], codes(X, 0.02))


def test_it_takes_the_variables_that_a_private_server_does(monkeypatch):
    monkeypatch.setenv("QUANTWIRE_ISA", "scalar")
    monkeypatch.setenv("QUANTWIRE_THREADS", "3")
    capabilities = qw.Client.embedded().capabilities()
    assert (capabilities.isa, capabilities.threads) == ("scalar", 3)
    every_cpu = qw.Client.embedded(0).capabilities().threads
    monkeypatch.setenv("QUANTWIRE_THREADS", "")
    assert qw.Client.embedded().capabilities().threads == every_cpu


@pytest.mark.parametrize("threads", [-1, 1.5, "2", True, 10_000, 2**40])
def test_a_bad_number_of_threads_is_refused(threads):
    with pytest.raises(ValueError, match="threads is"):
        qw.Client.embedded(threads)


def test_the_pure_client_says_what_to_install():
    code = """
        sys.modules["quantwire._engine"] = None
        try:
            qw.Client.embedded()
        except qw.Error as error:
            print(error)
    """
    assert "pip install ." in run_python(code)


def test_the_module_exports_only_its_entry_and_links_no_grpc():
    qw.Client.embedded()
    path = importlib.util.find_spec("quantwire._engine").origin
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", path], text=True)
    assert [line.split()[-1] for line in symbols.splitlines()] == ["PyInit__engine"]
    libraries = subprocess.check_output(["ldd", path], text=True)
    assert "libtbb" in libraries
    assert not re.search("grpc|protobuf|malloc_proxy", libraries)


def test_the_module_cannot_change_the_settings_of_onetbb_or_malloc():
    qw.Client.embedded()
    path = importlib.util.find_spec("quantwire._engine").origin
    used = subprocess.check_output(["nm", "--dynamic", "--undefined-only", "-C", path], text=True)
    assert "tbb::" in used
    assert not re.search(r"global_control&|mallopt|scalable_allocation", used)


@pytest.mark.skipif(SANITIZED, reason="the sanitizer needs more")
def test_the_deepest_call_fits_the_stack_that_the_page_asks_for():
    code = """
        import threading
        def convert():
            x = np.ones((64, 384), "f2")
            q = qw.Client.embedded(1).quantize(x, "int8", unit_length=True, measure_error=True)
            print(q.report.count)
        threading.stack_size(1 << 20)
        threading.Thread(target=convert).start()
    """
    assert run_python(code) == "24576\n"


def test_one_thread_means_that_none_is_started():
    code = """
        before = os.listdir("/proc/self/task")
        with qw.Client.embedded(1) as c:
            x = np.ones((1024, 1024), "f4")
            c.dequantize(c.quantize(x, c.calibrate(c.observe(x), "int8")))
            print(os.listdir("/proc/self/task") == before)
    """
    assert run_python(code) == "True\n"


def test_other_threads_run_during_a_call():
    x, ticks, done = np.tile(X, (16, 1)), [], threading.Event()

    def tick():
        while not done.wait(0.0001):
            ticks.append(None)

    client, interval = qw.Client.embedded(1), sys.getswitchinterval()
    # Now this thread keeps the GIL until it gives it up, and `out` spares numpy from doing so.
    sys.setswitchinterval(1000)
    thread, out = threading.Thread(target=tick), np.empty(x.shape, np.int8)
    try:
        thread.start()
        client.quantize(x, "int8", scale=1, out=out)
        before, end = len(ticks), time.monotonic() + 30
        while len(ticks) == before and time.monotonic() < end:
            client.quantize(x, "int8", scale=1, out=out)
        assert len(ticks) > before
    finally:
        sys.setswitchinterval(interval)
        done.set()
        thread.join()


def test_threads_that_make_the_same_call_each_get_their_own_result():
    client, encoding = qw.Client.embedded(2), qw.Encoding("int8", axis=0)

    def work(seed):
        x = gaussian((800, 768), seed)
        scale = np.abs(x).max(axis=1) / np.float32(127)
        expected = codes(x, scale[:, None]).astype(np.int8).tobytes()
        for _ in range(10):
            q = client.quantize(x, encoding)
            assert (q.scale.tobytes(), q.data.tobytes()) == (scale.tobytes(), expected)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_a_large_results_memory_is_used_again_only_when_no_view_of_it_is_left():
    def values(code):
        return client.dequantize(qw.QuantizedTensor(np.full(8 << 20, code, "i1"), "int8", scale=1))

    with qw.Client.embedded() as client:
        first = values(1)
        address, views = first.ctypes.data, (first[5:].view("i4").view("f4"), memoryview(first))
        del first
        for view in views:
            assert values(2).ctypes.data != address
            assert (np.asarray(view) == 1).all()
        del view, views
        last = values(3)
    assert last.ctypes.data == address
    assert (last == 3).all()


@pytest.mark.parametrize("job", JOBS)
def test_a_timeout_ctrl_c_and_closing_each_stop_a_long_call(job):
    code = """
    import signal, threading, time
    def stop(how, **options):
        threading.Timer(0.1, how).start()
        start = time.monotonic()
        try:
            endless(sys.argv[1], **options)
        except (qw.Error, KeyboardInterrupt) as error:
            print(error.code.name if error.args else "^C", time.monotonic() - start < 3)
    stop(lambda: None, timeout=0.1)
    stop(lambda: os.kill(os.getpid(), signal.SIGINT))
    print(c.quantize([1, 2], "int8", scale=1).data)
    stop(c.close)
    """
    assert run_python(ENDLESS + code, job) == (
        "DEADLINE_EXCEEDED True\n^C True\n[1 2]\nCANCELLED True\n"
    )


def test_a_closed_client_refuses_even_a_call_that_it_has_seen():
    with qw.Client.embedded() as client:
        client.quantize(X[0], "int8")
    for call in (lambda: client.quantize(X[0], "int8"), client.capabilities):
        with pytest.raises(qw.Error, match="closed") as caught:
            call()
        assert caught.value.code == grpc.StatusCode.CANCELLED


def test_the_process_exits_cleanly_while_a_daemon_thread_works():
    code = """
    import threading, time
    class Slow:
        def __del__(self, sleep=time.sleep):
            sleep(0.3)  # The thread comes back for the GIL while Python is shutting down.
    sys.slow = Slow()
    threading.Thread(target=endless, args=["observe"], daemon=True).start()
    time.sleep(0.1)
    """
    with start_python(ENDLESS + code, stderr=subprocess.PIPE) as process:
        assert process.communicate(timeout=60) == ("", "")
    assert process.returncode == 0


def test_a_child_forked_while_the_pool_is_at_work_converts_and_exits():
    code = """
        import signal, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        c, x, busy = qw.Client.embedded(2), np.full(2_000_000, 3, "f4"), True
        def works(client):
            return (client.quantize(x, "int8", scale=1).data == 3).all()
        def keep_busy():
            while busy:
                assert works(c)
        (thread := threading.Thread(target=keep_busy)).start()
        statuses = []
        for _ in range(10):
            works(c)
            if (child := os.fork()) == 0:
                signal.alarm(20)
                clients = c, qw.Client.embedded(2)
                sys.exit(not all(works(k) and k.capabilities().threads == 1 for k in clients))
            statuses.append(os.waitpid(child, 0)[1])
        busy = False
        print(statuses, c.capabilities().threads)
    """
    assert run_python(code) == f"{[0] * 10} 2\n"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_it_travels_through_a_process_pool(method):
    code = """
        import functools, multiprocessing
        c = qw.Client.embedded(2)
        c.quantize(np.ones(1 << 20), "int8")
        with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
            work = functools.partial(c.quantize, dtype="int8", scale=1)
            results = pool.map(work, [np.full(1 << 20, i, "f4") for i in range(4)])
        print([int(q.data.mean()) for q in results])
    """
    assert run_python(code, method) == "[0, 1, 2, 3]\n"


# Where the control register lies in glibc's fenv_t, and its bits for each mode.
MODES = {
    "x86_64": (7, {"down": 0x2000, "up": 0x4000, "to zero": 0x6000, "flush": 0x8040}),
    "aarch64": (0, {"down": 0x800000, "up": 0x400000, "to zero": 0xC00000, "flush": 0x1000000}),
}


@pytest.mark.parametrize("mode", ["down", "up", "to zero", "flush"])
def test_the_hosts_floating_point_mode_changes_nothing_and_is_kept(mode):
    code = """
        import ctypes
        libm, env = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
        place, bits = map(int, sys.argv[1:])
        rng = np.random.default_rng(0)
        x = rng.standard_normal((1024, 1024), "f4")
        tiny, integers = x * np.float32(1e-39), rng.integers(1 << 30, size=1000)
        wide = np.ldexp(rng.integers(-1 << 26, 1 << 26, 5000), rng.integers(-190, 110, 5000))
        subnormals = np.float32([1e-40, 2e-40])

        def results():
            c = qw.Client.embedded(2)
            tensors = [
                c.quantize(x, "int16", scale=0.001),
                c.quantize(x.T, "int8", axis=0),
                c.quantize(x, "q4_0"),
                c.quantize(x, c.calibrate(c.observe(x), "uint8", method="mse")),
                c.quantize(tiny, "int8", scale=1e-40),
                *(c.quantize(tiny[0], "int8", scale=scale) for scale in subnormals),
            ]
            arrays = [*map(c.dequantize, tensors), c.cast(integers, "float32")]
            arrays.append(qw.Encoding("int8", offset=wide).offset)
            return [q.data.tobytes() for q in tensors] + [array.tobytes() for array in arrays]

        # First, so that the pool's threads inherit the mode.
        libm.fegetenv(env)
        env[place] |= bits
        libm.fesetenv(env)
        changed = results()
        libm.fegetenv(env)
        print(env[place] & bits == bits)
        env[place] &= ~bits
        libm.fesetenv(env)
        usual = results()
        print([i for i, result in enumerate(changed) if result != usual[i]])
        print(changed[0] == np.rint(x / np.float32(0.001)).astype("i2").tobytes())
    """
    place, bits = MODES[platform.machine()]
    assert run_python(code, str(place), str(bits[mode])) == "True\n[]\nTrue\n"


@pytest.mark.skipif(SANITIZED, reason="the sanitizer aborts instead")
def test_a_failed_allocation_is_an_exception_and_the_next_call_works():
    code = """
        import resource
        c, x, out = qw.Client.embedded(2), np.zeros(1 << 26, "f4"), np.empty(1 << 26, "i1")
        c.quantize(x[: 1 << 20], "int8")
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (32 << 20), -1))
        for call in (lambda: c.quantize(x, "int8", axis=0, out=out), lambda: c.observe(x, axis=0)):
            try:
                call()
            except MemoryError:
                print(c.quantize([1, 2], "int8", scale=1).data)
    """
    assert run_python(code) == "[1 2]\n" * 2


@pytest.mark.skipif(SANITIZED, reason="the sanitizer aborts instead")
# With no room at all the stack cannot grow either, and the system ends the process.
@pytest.mark.parametrize("kib", [512, 1024, 8192])
def test_it_recovers_when_memory_is_short_during_its_first_call_on_threads(kib):
    code = """
        import contextlib, resource, signal
        c, x, out = qw.Client.embedded(2), np.ones(1 << 20, "f4"), np.empty(1 << 20, "i1")
        signal.alarm(30)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 1024 * int(sys.argv[1]), -1))
        for call in 2 * [lambda: c.quantize(x, "int8", scale=1, out=out), lambda: c.observe(x)]:
            with contextlib.suppress(MemoryError):
                call()
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
        print(c.quantize(x, "int8", scale=1).data.all())
    """
    assert run_python(code, str(kib)) == "True\n"
