"""Real processes for a test: started on loopback, watched through their output, and never left behind."""

import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.support import ROOT

PATIENCE_S = 180
ENVIRONMENT = {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "PYTHONPATH": str(ROOT),
    "PYTHONUNBUFFERED": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


def free_port():
    """Below the range that the kernel deals out, so that no outgoing connection takes it meanwhile."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def until(condition, failure=lambda: "", patience_s=PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting. {failure()}"
        time.sleep(0.01)
    return result


class Process:
    def __init__(self, arguments, folder, log, environment=None, typed=None):
        """`typed` waits at a terminal."""
        self._log = log
        self._terminal = os.openpty() if typed else ()
        if typed:
            os.write(self._terminal[0], typed.encode())
        with log.open("wb") as output:
            self.popen = subprocess.Popen(
                list(map(str, arguments)),
                cwd=folder,
                env=os.environ | ENVIRONMENT | (environment or {}),
                stdin=self._terminal[1] if typed else subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    @property
    def running(self):
        return self.popen.poll() is None

    def says(self, text, times=1):
        until(lambda: self.output.count(text) >= times or not self.running, lambda: self.output)
        assert self.output.count(text) >= times, self.output

    def ends(self, code=0, patience_s=PATIENCE_S):
        """Returns the output, which never holds a traceback."""
        until(lambda: not self.running, lambda: self.output, patience_s)
        assert self.popen.returncode == code and "Traceback" not in self.output, self.output
        return self.output

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, number)

    def kill(self):
        """With its children."""
        if self.popen.returncode is None:
            self.signal(signal.SIGKILL)
            self.popen.wait()
        for descriptor in self._terminal:
            os.close(descriptor)
        self._terminal = ()


class Processes:
    def __init__(self, folder):
        self.folder, self._started = folder, []

    def start(self, *arguments, folder=None, **options):
        log = self.folder / f"process{len(self._started)}.log"
        self._started.append(Process(arguments, folder or self.folder, log, **options))
        return self._started[-1]

    def module(self, name, *arguments, before="", **options):
        """`python -m name`. `before` is code that makes this one process differ, such as in its release."""
        how = ["-c", f"{before}\nfrom {name}.__main__ import main\nmain()"] if before else ["-m", name]
        return self.start(sys.executable, *how, *arguments, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
