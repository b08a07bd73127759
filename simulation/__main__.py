"""python -m simulation"""

import logging
import sys
from typing import Any

from common.command import command, log
from server.commands.command_line import is_sweep, launch
from simulation.sweep.workers import one_thread_each


def _run(values: dict[str, Any]) -> None:
    from server.commands import terminal
    from server.commands.configuration import validated
    from simulation.simulate import SimulationConfig, simulate

    config = validated(SimulationConfig, values)
    with terminal.progress_bar() as progress:
        outcome = simulate(config, progress)
    terminal.print_results(outcome.results, config.out)


def main() -> None:
    with command():
        log.setLevel(logging.WARNING)
        if is_sweep(sys.argv) and not {"-h", "--help"} & set(sys.argv):
            one_thread_each()
            from simulation.sweep.command import sweep

            sweep()
        else:
            launch("simulation", _run)


if __name__ == "__main__":
    main()
