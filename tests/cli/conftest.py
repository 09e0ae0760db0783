"""Runs the `quantwire` command in a folder of its own."""

import json
import os
import re
import subprocess
import time

import pytest


class Command:
    def __init__(self, program, folder, temporary):
        self.program = program
        self.folder = folder
        self.env = {**os.environ, "TMPDIR": str(temporary)}

    def start(self, *arguments, env=None, **options):
        """A lone argument is a whole command line."""
        if len(arguments) == 1:
            arguments = arguments[0].split()
        return subprocess.Popen(
            [self.program, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env={**self.env, **(env or {})},
            **options,
        )

    def start_and_await(self, *arguments, writing, size):
        """Returns once a file that matches the pattern `writing` has that size."""
        process = self.start(*arguments)
        while not any(path.stat().st_size >= size for path in self.folder.glob(writing)):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.002)
        return process

    def __call__(self, *arguments, code=0, **options):
        """Checks the exit code, and returns what was printed: on success to standard output, and
        otherwise as one line to standard error, with the folder left as it was."""
        before = self.files()
        process = self.start(*arguments, **options)
        out, error = process.communicate()
        assert process.returncode == code, error
        if code == 0:
            assert error == ""
            return out
        assert out == ""
        assert error.startswith("quantwire: ")
        assert error.count("\n") == 1, error
        assert self.files() == before
        return error

    def warnings(self, *arguments):
        """Runs a command that must succeed, and returns the warnings of both its outputs."""
        process = self.start(
            *(arguments[0].split() if len(arguments) == 1 else arguments), "--json"
        )
        out, error = process.communicate()
        assert process.returncode == 0, error
        warnings = json.loads(out)["warnings"]
        assert error == "".join(f"quantwire: warning: {warning}\n" for warning in warnings)
        return warnings

    def traced(self, options, arguments):
        """Runs it under strace with those options. Returns its exit code, and the calls seen."""
        done = subprocess.run(
            ["strace", "-qq", *options.split(), self.program, *arguments.split()],
            capture_output=True,
            text=True,
            # LeakSanitizer needs to trace the process itself.
            env=self.env | {"LSAN_OPTIONS": "detect_leaks=0"},
        )
        return done.returncode, re.findall(r"^(?:\[pid +\d+\] )?(\w+)\(", done.stderr, re.MULTILINE)

    def files(self):
        return {p.name: (p.lstat().st_ino, p.lstat().st_mtime_ns) for p in self.folder.iterdir()}


@pytest.fixture
def quantwire(bin_dir, tmp_path, tmp_path_factory, monkeypatch):
    """The command, with the test's working folder empty."""
    monkeypatch.chdir(tmp_path)
    temporary = tmp_path_factory.mktemp("t")
    yield Command(bin_dir / "quantwire", tmp_path, temporary)
    assert list(temporary.iterdir()) == []
