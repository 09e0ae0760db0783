"""One client among threads and processes."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from oracle import assert_same, codes, gaussian, run_python

import quantwire as qw


def test_threads_share_a_client_and_each_sees_its_own_report(client):
    def work(seed):
        # All but the first two are long enough to be split among the kernels' threads.
        x = gaussian(1 + 300_000 * seed, seed)
        expected = codes(x, 0.02)
        for _ in range(3):
            with pytest.raises(ValueError, match="scale"):
                client.quantize(x, "int8", scale=0)
            assert_same(client.quantize(x, "int8", scale=0.02).data, expected)
            assert client.last_report.count == x.size

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_forked_children_and_their_parent_convert_at_once(server, lane):
    code = """
        c = qw.Client(sys.argv[1], lane=sys.argv[2])
        def work(value):
            x = np.full(2_000_000, value, np.float32)
            return all((c.quantize(x, "int8", scale=1).data == value).all() for _ in range(5))
        work(9)
        children = []
        for value in range(3):
            if (child := os.fork()) == 0:
                sys.exit(0 if work(value) else 1)
            children.append(child)
        print(work(9), [os.waitpid(child, 0)[1] for child in children], work(8))
    """
    assert run_python(code, server.unix_address, lane) == "True [0, 0, 0] True\n"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_client_and_its_results_travel_through_a_process_pool(server, method):
    code = """
        import functools, multiprocessing
        c = qw.Client(sys.argv[1])
        c.quantize(np.ones(100_000), "int8")
        with multiprocessing.get_context(sys.argv[2]).Pool(2) as pool:
            work = functools.partial(c.quantize, dtype="int8", scale=1)
            results = pool.map(work, [np.full(100_000, i) for i in range(4)])
        print([int(c.dequantize(q).mean()) for q in results], results[0].report.lane)
    """
    assert run_python(code, server.unix_address, method) == "[0, 1, 2, 3] shared\n"


def test_a_pickled_client_holds_the_path_of_its_token_and_not_the_token(start_server, tmp_path):
    (token := tmp_path / "token").write_text("open-sesame")
    with qw.Client(start_server(f"--token-file={token}").address, token_file=token) as client:
        client.capabilities()
        pickled = pickle.dumps(client)
    assert b"sesame" not in pickled
    with pickle.loads(pickled) as copy:
        assert copy.observe([1, 2]).max == 2


def test_a_client_that_the_last_release_pickled_works(server):
    stored = (Path(__file__).parents[1] / "stored" / "client.pickle").read_bytes()
    with pickle.loads(stored.replace(b"127.0.0.1:50051", server.unix_address.encode())) as client:
        assert client.quantize(gaussian(100_000), "int8").report.lane == "stream"
