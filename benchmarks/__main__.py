"""python -m benchmarks [NAME...]: prints a Markdown table. Run it on a machine that is otherwise idle."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks import averaging, boosting, commands, regression
from benchmarks.harness import Verdict

BENCHMARKS: dict[str, Callable[[int], Iterator[Verdict]]] = {
    **{name: partial(boosting.against_peer, name) for name in boosting.CASES},
    "scaling": boosting.scaling,
    "fedavg": averaging.against_flower,
    "regression": regression.against_r,
    "cox": regression.against_coxph,
    "everyday": commands.everyday,
    "million": commands.million,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(BENCHMARKS)}")
    parser.add_argument("--repeats", type=int, default=3, help="each figure is their median; default 3")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    print("| Work; the reference | Consilium | Reference | Result | Target | Met |\n|---|---|---|---|---|---|")
    for name in options.names or BENCHMARKS:
        for *cells, met in BENCHMARKS[name](options.repeats):
            print(f"| {' | '.join(map(str, cells))} | {'yes' if met else '**no**'} |", flush=True)


if __name__ == "__main__":
    main()
