"""How the processes that run jobs share the machine, and how they end."""

import os
import signal
import threading
import time
from functools import cache

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


def one_thread_each() -> None:
    """Call it before numpy is imported. Jobs fill the cores; threads within them would only compete."""
    os.environ.update(ONE_THREAD)


@cache
def serve(parent: int) -> None:
    """A worker leaves Ctrl-C to the command, which ends it, and never outlives the command."""

    def watch(started_by: int) -> None:
        while os.getppid() == started_by:
            time.sleep(0.5)
        os._exit(1)

    if os.getpid() != parent and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()
