"""How the lane is chosen, and how long shared memory lasts."""

import gc
import os
import re
import signal
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from oracle import assert_same, codes, eventually, gaussian, run_python

import quantwire as qw

X = gaussian((512, 1024))
CODES = codes(X, 0.02)


def regions(server):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{server.http}/metrics") as reply:
        return float(re.search(r"^quantwire_regions (\S+)", reply.read().decode(), re.M)[1])


def shared_pair(client):
    x, out = client.empty(X.shape, "float32"), client.empty(X.shape, "int8")
    x[...] = X
    return x, out


def lane_of(client, x=X, **options):
    q = client.quantize(x, "int8", scale=0.02, **options)
    assert_same(q.data, codes(x, 0.02))
    return q.report.lane


@pytest.mark.parametrize(
    ("flag", "address", "message"),
    [
        ("--threads=1", "address", "unix:PATH"),
        ("--max-region-size=0", "unix_address", "turned off"),
    ],
)
def test_without_shared_memory_auto_streams_and_shared_fails(start_server, flag, address, message):
    address = getattr(start_server(flag), address)
    with qw.Client(address) as client:
        x, out = shared_pair(client)
        assert lane_of(client, x, out=out) == "stream"
    with qw.Client(address, lane="shared") as client:
        for call in (lambda: lane_of(client), lambda: shared_pair(client)):
            with pytest.raises(qw.Error, match=message):
                call()


def test_over_the_cap_auto_streams_and_shared_fails(start_server):
    address = start_server("--max-shared-memory=64KiB").unix_address
    with qw.Client(address) as client, qw.Client(address, lane="shared") as insistent:
        held = client.empty(64 << 10, "uint8")
        x, out = shared_pair(client)
        assert lane_of(client, x, out=out) == "stream"
        with pytest.raises(qw.Error, match="max_shared_memory"):
            lane_of(insistent)
        del held
        eventually(lambda: lane_of(client) == "shared")


def test_a_socket_mounted_without_its_side_socket_streams(server, tmp_path, monkeypatch):
    (tmp_path / "s").symlink_to(server.unix_address.removeprefix("unix:"))
    monkeypatch.chdir(tmp_path)
    with qw.Client("unix:s") as client:
        assert lane_of(client) == "stream"


def test_shared_arrays_and_their_slices_need_no_ring(start_server):
    server = start_server()
    with qw.Client(server.unix_address) as client:
        x, out = shared_pair(client)
        out[...] = 77
        assert lane_of(client, x[100:300], out=out[1:201]) == "shared"
        assert (out[0] == 77).all() and (out[201:] == 77).all()
        assert client.observe(x).max == X.max()
        assert regions(server) == 2


@pytest.mark.parametrize("shared_input", [False, True])
@pytest.mark.parametrize("shared_output", [False, True])
def test_shared_and_ordinary_arrays_mix(server, shared_input, shared_output):
    values = gaussian((40_000, 128))
    with qw.Client(server.unix_address) as client:
        x = (client if shared_input else np).empty(values.shape, "float32")
        out = (client if shared_output else np).empty(values.shape, "int8")
        x[...] = values
        q = client.quantize(x, "int8", axis=0, out=out)
        assert_same(out, codes(values, q.scale[:, None]))
        client.dequantize(q, out=x)
        assert_same(x, out * q.scale[:, None])


def test_a_region_starts_on_the_boundary_of_a_huge_page(server):
    with qw.Client(server.unix_address, lane="shared") as client:
        arrays = [client.empty(size, "uint8") for size in (1, 5000, (2 << 20) + 1, 5 << 20)]
    assert [array.ctypes.data % (2 << 20) for array in arrays] == [0] * 4


def test_a_tensor_larger_than_any_region_goes_through_the_ring(start_server):
    with qw.Client(start_server("--max-region-size=256KiB").unix_address) as client:
        x, out = shared_pair(client)
        assert lane_of(client, x, out=out) == "shared"


def test_results_outlive_later_calls_the_client_and_the_server(start_server):
    server = start_server()
    with qw.Client(server.unix_address) as client:
        x, out = shared_pair(client)
        results = [client.quantize(x, "int8", scale=0.02, out=o).data[3:] for o in (None, out)]
        client.quantize(-X, "int8", scale=0.02)
    eventually(lambda: regions(server) == 0)
    server.process.kill()
    del client, x, out
    gc.collect()
    for result in results:
        assert_same(result, CODES[3:])


def test_dropped_arrays_are_freed_on_both_sides(start_server):
    server = start_server()
    with qw.Client(server.unix_address) as client:
        client.capabilities()
        gc.collect()
        descriptors = len(os.listdir("/proc/self/fd"))
        for _ in range(20):
            x, out = shared_pair(client)
            client.quantize(x, "int8", out=out)
        del x, out
        assert len(os.listdir("/proc/self/fd")) <= descriptors
        eventually(lambda: regions(server) == 0)


def test_a_restarted_server_is_picked_up_and_old_arrays_still_work(start_server):
    server = start_server()
    with qw.Client(server.unix_address) as client:
        x, out = shared_pair(client)
        lane_of(client)
        server.process.kill()
        server.process.wait()
        restarted = start_server(f"--listen={server.unix_address}")
        assert lane_of(client, x, out=out) == "shared"
        assert regions(restarted) == 1


def test_a_frozen_server_neither_holds_up_a_timeout_nor_writes_when_it_wakes(start_server):
    server = start_server()
    with qw.Client(server.unix_address) as client:
        x, out = shared_pair(client)
        lane_of(client)
        out[...] = 5
        server.process.send_signal(signal.SIGSTOP)
        os.waitpid(server.process.pid, os.WUNTRACED)
        try:
            for arrays in ({"x": x, "out": out}, {"x": -X}):
                with pytest.raises(qw.Error) as caught:
                    client.quantize(dtype="int8", scale=0.02, timeout=0.1, **arrays)
                assert caught.value.code == grpc.StatusCode.DEADLINE_EXCEEDED
            assert (out == 5).all()
            # gRPC may drop the cancelled call unrun, so look at the mapping as well.
            with open("/proc/self/maps") as maps:
                assert re.search(rf"^{out.ctypes.data:x}-\S+ rw-p", maps.read(), re.M)
        finally:
            server.process.send_signal(signal.SIGCONT)
        assert lane_of(client) == "shared"
        assert (out == 5).all()
        assert lane_of(client, x, out=out) == "shared"


def test_a_call_that_times_out_never_corrupts_the_next(server):
    timeouts = 0
    with qw.Client(server.unix_address) as client:
        ones, out = np.ones(8 << 20, np.float32), client.empty(8 << 20, "int8")
        shared_ones = client.empty(ones.shape)
        shared_ones[:] = 1
        for turn in range(12):
            try:
                x = shared_ones if turn % 2 else ones
                client.quantize(x, "int8", scale=1, out=out, timeout=0.0005 * (turn + 1))
            except qw.Error as error:
                assert error.code == grpc.StatusCode.DEADLINE_EXCEEDED
                timeouts += 1
            out[:] = 0
            assert lane_of(client) == "shared"
            time.sleep(0.01)
            assert not out.any()
    assert timeouts


def test_one_threads_failure_does_not_fail_another_in_the_same_array(server):
    with qw.Client(server.unix_address) as client, ThreadPoolExecutor(1) as pool:
        x, out = shared_pair(client)

        def fail():
            for _ in range(10):
                with pytest.raises(ValueError, match="scale"):
                    client.quantize(x[:256], "int8", scale=0, out=out[:256])

        failing = pool.submit(fail)
        while not failing.done():
            out[256:] = 0
            lane_of(client, x[256:], out=out[256:])
        failing.result()


def test_a_forked_child_reads_its_parents_arrays_but_holds_none_of_its_regions(start_server):
    code = """
        import urllib.request, time
        def regions():
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return opener.open(sys.argv[2]).read().split(b"\\nquantwire_regions ")[1].split()[0]
        c = qw.Client(sys.argv[1])
        x = c.empty(100_000)
        x[:] = 3
        c.quantize(x, "int8")
        (ready, tell_ready), (done, tell_done) = os.pipe(), os.pipe()
        if os.fork() == 0:
            os.close(tell_done)
            print(c.quantize(x, "int8", scale=1).data.mean(), regions().decode(), flush=True)
            os.close(tell_ready)
            os.read(done, 1)
            os._exit(0)
        os.close(tell_ready)
        os.read(ready, 1)
        c.close()
        while regions() != b"1":
            time.sleep(0.01)
    """
    server = start_server()
    assert run_python(code, server.unix_address, f"http://{server.http}/metrics") == "3.0 3\n"
