"""python -m simulation.papers"""

import argparse
import logging
from importlib import import_module

from common.command import command, log
from simulation.sweep.workers import one_thread_each


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m simulation.papers", description="Run a paper's experiments, and write one page (docs/papers.md)."
    )
    parser.add_argument("paper", choices=("pte", "experts"), help="pte: Zhou et al. (2024); experts: Nan et al. (2022)")
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="KEY=VALUE",
        help="as for python -m simulation, such as study=, data= and out=; also runs=10, the number of seeds",
    )
    arguments = parser.parse_args()
    with command():
        log.setLevel(logging.ERROR)
        one_thread_each()
        import_module(f"simulation.papers.{arguments.paper}").reproduce(arguments.overrides)


if __name__ == "__main__":
    main()
