"""`Client.local()` and the life of its server."""

import gc
import os
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from oracle import eventually, run_python, start_python

import quantwire as qw

pytestmark = pytest.mark.usefixtures("server_on_path")


def is_served(address):
    """Whether a process was started for this address and still runs."""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if f"--listen={address}".encode() in path.read_bytes():
                return True
        except OSError:
            continue
    return False


def folder_of(address):
    return Path(address.removeprefix("unix:")).parent


def works(client):
    return client.quantize([2.5, 3.5], "int8", scale=1).data.tolist() == [2, 4]


def test_closing_ends_the_server_and_removes_its_private_folder():
    with qw.Client.local() as client:
        assert works(client)
        assert is_served(client.address)
        assert folder_of(client.address).stat().st_mode & 0o077 == 0
    assert not is_served(client.address)
    assert not folder_of(client.address).exists()


def test_dropping_the_client_ends_the_server():
    client = qw.Client.local()
    address = client.address
    del client
    gc.collect()
    assert not is_served(address)


def test_a_client_that_is_never_closed_exits_quietly(capfd):
    assert run_python("c = qw.Client.local(); print(c.cast(1, 'float16'))") == "1.0\n"
    assert capfd.readouterr().err == ""


def test_the_server_outlives_the_thread_that_started_it():
    clients = []
    thread = threading.Thread(target=lambda: clients.append(qw.Client.local()))
    thread.start()
    thread.join()
    with clients[0] as client:
        assert works(client)


def test_exiting_without_closing_ends_the_server():
    address = run_python("c = qw.Client.local(); c.quantize([1], 'int8'); print(c.address)").strip()
    assert not is_served(address)
    assert not folder_of(address).exists()


def test_sigkill_ends_the_server_even_while_a_forked_child_lives():
    code = """
        c = qw.Client.local()
        if os.fork() == 0:
            print(c.address, flush=True)
        sys.stdin.read()
    """
    with start_python(code, stdin=subprocess.PIPE) as owner:
        address = owner.stdout.readline().strip()
        assert is_served(address)
        owner.send_signal(signal.SIGKILL)
        eventually(lambda: not is_served(address))
    shutil.rmtree(folder_of(address), ignore_errors=True)


def test_a_forked_child_that_closes_its_copy_leaves_the_server_running():
    code = """
        with qw.Client.local() as c:
            if (child := os.fork()) == 0:
                sys.exit(c.quantize([7], "int8", scale=1).data.item())
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            print(c.quantize([8], "int8", scale=1).data.item())
    """
    assert run_python(code).split() == ["7", "8"]


def test_ctrl_c_at_the_terminal_leaves_the_server_running():
    code = """
        import signal, time
        with qw.Client.local() as c:
            try:
                os.killpg(0, signal.SIGINT)
                time.sleep(30)
            except KeyboardInterrupt:
                time.sleep(0.2)
                print(c.quantize([8], "int8", scale=1).data.item())
    """
    assert run_python(code, start_new_session=True) == "8\n"


def test_only_the_variables_for_threads_and_instruction_set_reach_the_server(monkeypatch):
    monkeypatch.setenv("QUANTWIRE_TOKEN_FILE", "/missing")
    monkeypatch.setenv("QUANTWIRE_ISA", "scalar")
    monkeypatch.setenv("QUANTWIRE_THREADS", "3")
    with qw.Client.local() as client:
        capabilities = client.capabilities()
    assert (capabilities.isa, capabilities.threads) == ("scalar", 3)


def test_a_temporary_folder_too_long_for_a_socket_is_no_obstacle(tmp_path):
    (folder := tmp_path / ("long" * 30)).mkdir()
    code = "print(qw.Client.local(lane='shared').quantize([8], 'int8', scale=1).data.item())"
    assert run_python(code, env=os.environ | {"TMPDIR": str(folder)}) == "8\n"


def test_a_server_that_cannot_start_says_why(monkeypatch):
    monkeypatch.setenv("QUANTWIRE_ISA", "abacus")
    with pytest.raises(qw.Error, match=r"(?s)did not start: .*abacus"):
        qw.Client.local()


def test_a_bundled_server_needs_no_path(tmp_path, bin_dir):
    package = shutil.copytree(Path(qw.__file__).parent, tmp_path / "quantwire")
    (package / "bin").mkdir()
    (package / "bin" / "quantwire-server").symlink_to(bin_dir / "quantwire-server")
    code = "print(qw.Client.local().quantize([8], 'int8', scale=1).data.item())"
    assert run_python(code, cwd=tmp_path, env=os.environ | {"PATH": ""}) == "8\n"


def test_without_a_server_it_says_how_to_get_one(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(qw.Error, match=r"pip install.*dev build.*container"):
        qw.Client.local()
