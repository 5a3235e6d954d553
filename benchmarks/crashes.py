"""Kill workers and brokers under a simulated fleet, and compare the results with an undisturbed run's."""

import argparse
import random
import sys
from pathlib import Path

from tests.support.crashes import UPSETS, fleet, run
from tests.support.harness import scratch

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs=5, default=[200, 20, 20, 20, 20], help=", ".join(UPSETS))
    parser.add_argument("--link", choices=["direct", "slow", "old"], default="slow")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave both runs' results")
    given = parser.parse_args()
    upsets = [kind for kind, count in zip(UPSETS, given.counts, strict=True) for _ in range(count)]
    random.Random(0).shuffle(upsets)
    messages = fleet(max(200, 10 * len(upsets)), noisy=60)
    folder = given.keep or scratch()
    folder.mkdir(exist_ok=True)
    calm = run(folder / "calm", messages)
    upset = run(folder / "upset", messages, upsets, link=given.link)
    same = True
    for name in "windows", "cycles", "alerts":
        expected, found = getattr(calm, name), getattr(upset, name)
        if not expected.equals(found):
            same = False
            for side, own, other in ("undisturbed", expected, found), ("disturbed", found, expected):
                alone = own.join(other, on=own.columns, how="anti", nulls_equal=True)
                print(f"{name} of the {side} run alone: {alone}")
    print(f"{len(upsets)} upsets, on simulated engines: {'identical' if same else 'DIFFERENT'} results.")
    print(f"{len(upset.windows):,} of {len(calm.windows):,} windows.")
    print(f"{len(upset.alerts)} of {len(calm.alerts)} alert events, and {upset.actions} acknowledgements.")
    print(f"Kills inside a commit: {upset.inside_commits}. In a change of workers: {upset.inside_changes}.")
    print(f"Kills while rows were ahead of their engine's saved state: {upset.with_rows_ahead}.")
    sys.exit(not same)
