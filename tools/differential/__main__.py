"""Save random graphs in the form of fixtures."""

import argparse
from functools import partial
from pathlib import Path

from tools.fixtures import Family  # first, since it configures TensorFlow

# isort: split
from tools.differential.builder import Inputs
from tools.differential.patterns import random_graph

GRAPHS_PER_MODEL = 50


def main() -> None:
    """Save the graphs, many to a SavedModel because saving has a high fixed cost."""
    parser = argparse.ArgumentParser(prog="python -m tools.differential", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--show", action="store_true", help="print each graph's nodes")
    args = parser.parse_args()
    seeds = range(args.first, args.first + args.count)
    for start in range(0, len(seeds), GRAPHS_PER_MODEL):
        with Family(args.folder / f"from{seeds[start]}") as family:
            for seed in seeds[start : start + GRAPHS_PER_MODEL]:
                _add(family, seed, args.show)
        print(f"{family.folder}: {family.log.cases} cases", *family.log.refusals, sep="\n  refused ", flush=True)


def _add(family: Family, seed: int, show: bool) -> None:
    inputs = Inputs(seed)
    first, *others = inputs.calls()
    signature = family.case(f"seed{seed}", partial(random_graph, inputs), *first, shapes=inputs.declared)
    for call in others:
        signature.also(*call)
    if show:
        for node in signature.function.graph.get_operations():
            print(
                f"{node.name} = {node.type}({', '.join(x.name for x in node.inputs)})", *(y.shape for y in node.outputs)
            )


if __name__ == "__main__":
    main()
