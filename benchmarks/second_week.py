"""The model test, for long: first on the product as it is, and then with each of three fixes taken out."""

import sys

from tests.model.machine import SecondWeek, explore
from tests.model.mutations import WITHOUT_FIX

SEEDS, EXAMPLES, STEPS = 10, 10, 30


def steps_until_found(fault):
    before = SecondWeek.seen.total()
    with WITHOUT_FIX[fault]():
        for seed in range(SEEDS):
            try:
                explore(seed, EXAMPLES, STEPS)
            except AssertionError:
                return SecondWeek.seen.total() - before
    sys.exit(f"the search did not find fault {fault}")


def main():
    for seed in range(SEEDS):
        explore(seed, EXAMPLES, STEPS)
    print(f"{SecondWeek.seen.total():,} steps agreed with the model: {dict(sorted(SecondWeek.seen.items()))}")
    for fault, mutation in WITHOUT_FIX.items():
        print(f"{mutation.__name__.strip('_').replace('_', ' ')}: found after {steps_until_found(fault):,} steps")


if __name__ == "__main__":
    main()
