"""What only the asyncio client has. It runs the conformance cases too."""

import asyncio
import contextlib
import inspect
import pickle
import re
import socket
import threading
import urllib.request
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
import uvicorn
from oracle import assert_same, codes, eventually, gaussian, run_python
from test_python_embedded import ENDLESS
from test_python_faults import Hanging
from test_python_silence import frozen

import quantwire as qw
from quantwire._remote.region import Region
from quantwire._remote.result import Result
from quantwire._source import Source

# Nothing is left for the collector to complain of, such as a coroutine that was never awaited.
pytestmark = pytest.mark.filterwarnings("error")

X = gaussian((2048, 1024))


@pytest.fixture(autouse=True)
def nothing_is_logged(caplog):
    yield
    assert [record.getMessage() for record in caplog.get_records("call")] == []


@pytest.fixture
def c(request, route):
    if route == "embedded":
        client = qw.aio.Client.embedded()
    else:
        client = qw.aio.Client(request.getfixturevalue("server").unix_address, lane=route)
    yield client
    asyncio.run(client.close())


@pytest.fixture
def hanging():
    yield (server := Hanging())
    server.server.stop(0)


def test_it_has_every_call_of_the_blocking_client():
    def public(kind):
        return {name for name in dir(kind) if not name.startswith("_")}

    assert public(qw.aio.Client) == public(qw.Client) - {"local"}
    for name in public(qw.aio.Client) - {"address", "last_report", "last_reports", "embedded"}:
        ours, theirs = getattr(qw.aio.Client, name), getattr(qw.Client, name)
        assert inspect.iscoroutinefunction(ours)
        assert inspect.signature(ours) == inspect.signature(theirs)


def test_tasks_share_a_client_and_each_sees_its_own_report(c, route):
    async def work(rows):
        for _ in range(2):
            values = await c.cast(X[:rows], "float16")
            await asyncio.sleep(0)
            assert (c.last_report.count, c.last_report.lane) == (values.size, route)
            assert_same(values, X[:rows].astype("f2"))

    async def main():
        await asyncio.gather(*map(work, [1, 2, 30, 40, 500, 600, 2000, 2048]))

    asyncio.run(main())
    assert c.last_report is None


def test_it_moves_from_one_loop_to_the_next_and_survives_pickling(c):
    for client in c, c, pickle.loads(pickle.dumps(c)):
        assert_same(asyncio.run(client.quantize(X, "int8", scale=0.02)).data, codes(X, 0.02))
    asyncio.run(client.close())


def test_a_second_loop_at_the_same_time_is_refused(c):
    async def main():
        await c.capabilities()
        with pytest.raises(qw.Error, match="another event loop"):
            await asyncio.to_thread(asyncio.run, c.capabilities())
        await c.capabilities()

    asyncio.run(main())


def test_a_warning_names_the_line_that_awaits(c):
    async def main():
        await c.cast([70000.0], "float16")

    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="infinite") as caught:
            asyncio.run(main())
        assert [warning.filename for warning in caught] == [__file__]


def test_arrays_from_empty_are_read_and_written(c):
    async def main():
        x, out = await c.empty(X.shape), await c.empty(X.shape, "int8")
        x[...] = X
        assert (await c.quantize(x, "int8", scale=0.02, out=out)).data is out
        return out

    assert_same(asyncio.run(main()), codes(X, 0.02))


def test_long_work_is_not_done_on_the_loops_thread(c, monkeypatch):
    threads = []

    def watch(kind, name):
        def watched(*arguments, original=getattr(kind, name)):  # noqa: B008
            threads.append(threading.current_thread())
            return original(*arguments)

        monkeypatch.setattr(kind, name, watched)

    watch(Source, "read_into")
    watch(Result, "add")
    watch(Region, "__init__")
    assert_same(asyncio.run(c.quantize(X.T, "int8", scale=0.02)).data, codes(X.T, 0.02))
    assert threads
    assert threading.current_thread() not in threads


def test_remembered_conversions_are_freed_a_few_at_a_time():
    async def main():
        alive, counts = weakref.WeakValueDictionary(), []
        async with qw.aio.Client.embedded() as c:
            for n in range(1500):
                encoding = alive[n] = qw.Encoding("int8", scale=n + 1)
                await c.quantize(X[0], encoding)
                counts.append(len(alive))
        return counts

    assert -100 < np.diff(asyncio.run(main())).min() < 0


def test_many_tasks_take_turns_with_a_few_rings(server, monkeypatch):
    monkeypatch.setattr("quantwire._remote.shared_memory._RING_WAIT_SECONDS", 60)
    made, original, go_on = [], Region.__init__, threading.Event()

    def held_up(*arguments):
        made.append(original(*arguments))
        go_on.wait(60)

    monkeypatch.setattr(Region, "__init__", held_up)

    async def main():
        async with qw.aio.Client(server.unix_address, lane="shared") as c:
            tasks = []
            # The first four have the rings, so every task that is cancelled is waiting for one.
            for i in range(100):
                tasks.append(asyncio.create_task(c.quantize(X[i], "int8", scale=0.02)))
                await asyncio.sleep(0)
                while len(made) < min(i + 1, 4):
                    await asyncio.sleep(0.01)
            for task in tasks[50::2]:
                task.cancel()
            go_on.set()
            await asyncio.wait(tasks)
        return {i: task.result() for i, task in enumerate(tasks) if not task.cancelled()}

    results = asyncio.run(main())
    assert (len(results), len(made)) == (75, 4)
    for i, q in results.items():
        assert_same(q.data, codes(X[i], 0.02))


def test_a_refusal_in_the_middle_of_a_stream_keeps_its_own_words(server):
    async def main():
        async with qw.aio.Client(server.unix_address, lane="stream") as c:
            for _ in range(20):
                with pytest.raises(ValueError, match="scale"):
                    await c.quantize(X, "int8", scale=0)

    asyncio.run(main())


def test_a_failure_to_read_the_input_is_raised_as_it_is(c, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(Source, "read_into", fail)
    with pytest.raises(MemoryError):
        asyncio.run(c.quantize(X.T, "int8", scale=1))


@pytest.mark.parametrize("elements", [2, 1 << 20], ids=["unary", "streaming"])
class TestAHangingCall:
    async def start(self, c, hanging, elements):
        task = asyncio.create_task(c.quantize(np.ones(elements, "f4"), "int8", scale=1))
        assert await asyncio.to_thread(hanging.hanging.wait, 30)
        return task

    def test_is_cancelled_with_its_task_and_the_client_goes_on(self, hanging, elements):
        async def main():
            async with qw.aio.Client(hanging.address) as c:
                (task := await self.start(c, hanging, elements)).cancel()
                await asyncio.wait([task])
                assert task.cancelled()
                assert await asyncio.to_thread(hanging.cancelled.wait, 30)
                assert (await c.quantize([1, 2], "int8", scale=1)).data.tolist() == [1, 2]

        asyncio.run(main())

    @pytest.mark.parametrize("cancelled", [False, True])
    def test_fails_when_the_client_closes_unless_it_was_cancelled(
        self, hanging, elements, cancelled
    ):
        async def main():
            async with qw.aio.Client(hanging.address) as c:
                task = await self.start(c, hanging, elements)
                if cancelled:
                    task.cancel()
            await asyncio.wait([task])
            assert task.cancelled() == cancelled
            assert cancelled or task.exception().code == grpc.StatusCode.CANCELLED
            with pytest.raises(qw.Error, match="closed"):
                await c.capabilities()

        asyncio.run(main())
        assert hanging.cancelled.wait(30)


def test_nothing_writes_to_out_once_a_cancelled_task_has_ended(c):
    async def main():
        out, cancelled = await c.empty(X.shape, "int8"), 0
        for turns in range(1, 200, 8):
            task = asyncio.create_task(c.quantize(X, "int8", scale=0.02, out=out))
            for _ in range(turns):
                await asyncio.sleep(0)
            # Again and again, as a cancel scope of AnyIO does.
            while task.cancel():
                await asyncio.sleep(0)
            cancelled += task.cancelled()
            out[...] = 0
            await asyncio.sleep(0.01)
            assert not out.any()
        assert cancelled
        assert_same((await c.quantize(X, "int8", scale=0.02, out=out)).data, codes(X, 0.02))

    asyncio.run(main())


def test_a_frozen_server_holds_up_neither_the_loop_nor_a_cancelled_task(start_server, lane):
    server = start_server()

    async def main():
        async with qw.aio.Client(server.unix_address, lane=lane) as c:
            await c.quantize(X, "int8", scale=1)
            with frozen(server), pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(c.quantize(X, "int8", scale=1), 0.2)
            assert_same((await c.quantize(X, "int8", scale=0.02)).data, codes(X, 0.02))

    asyncio.run(main())


@pytest.mark.parametrize("job", ["given scale", "observe"])
def test_cancelling_stops_the_embedded_engine(job):
    code = """
    import asyncio, time
    c, start = qw.aio.Client.embedded(2), time.monotonic()
    try:
        asyncio.run(asyncio.wait_for(endless(sys.argv[1]), 0.1))
    except asyncio.TimeoutError:
        print(time.monotonic() - start < 3)
    """
    assert run_python(ENDLESS + code, job) == "True\n"


@contextlib.contextmanager
def serving(app):
    with socket.create_server(("127.0.0.1", 0), backlog=200) as listener:
        web = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        thread = threading.Thread(target=web.run, args=[[listener]])
        thread.start()
        try:
            eventually(lambda: web.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            web.should_exit = True
            thread.join()


def test_the_fastapi_application_of_the_page_serves_100_requests_at_once(server):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    code = re.search(r"^## asyncio\n.*?^```python\n(.*?)^```", page, re.M | re.S)[1]
    exec(code.replace("127.0.0.1:50051", server.unix_address), names := {"np": np, "qw": qw})
    arrived, everyone = [], asyncio.Event()

    @names["app"].middleware("http")
    async def wait_for_everyone(request, proceed):
        arrived.append(request)
        if len(arrived) == 100:
            everyone.set()
        await asyncio.wait_for(everyone.wait(), 60)
        return await proceed(request)

    def post(seed):
        # In one message, through shared memory, and on a thread.
        x = gaussian((768, 150_528, 1 << 19)[seed % 3] if seed < 30 else 768 + seed, seed)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{url}/quantize", x.tobytes(), timeout=90) as reply:
            assert_same(np.frombuffer(reply.read(), np.int8), codes(x, 0.02))

    with serving(names["app"]) as url, ThreadPoolExecutor(100) as pool:
        list(pool.map(post, range(100)))
