"""Run the audit, print the seeds that disagree or are undecided, and then the tallies."""

import argparse
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from threadpoolctl import threadpool_limits

from benchmarks.audit.comparison import audit

COLUMNS = ("Problems", "Yes", "No", "Undecided", "Past float64", "Confirmed", "Disagreements")


def print_table(title, columns, rows):
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, counts in rows.items():
        print(f"| {name} | {' | '.join(f'{counts[column]:,}' for column in columns)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0, help="the first problem's seed")
    parser.add_argument("--workers", type=int)
    parser.add_argument(
        "--rare", action="store_true", help="draw aliases, too few samples and 3-D measured PSFs"
    )
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.count)
    total, compared, tables = Counter(), Counter(), defaultdict(lambda: defaultdict(Counter))
    with ProcessPoolExecutor(options.workers, initializer=threadpool_limits, initargs=(1,)) as pool:
        results = pool.map(partial(audit, rare=options.rare), seeds, chunksize=20)
        for seed, findings in zip(seeds, results, strict=True):
            for counts in (total, *(tables[title][row] for title, row in findings.groups.items())):
                counts.update(findings.tally, Problems=1, Disagreements=len(findings.faults))
            compared.update(findings.compared)
            if findings.undecided:
                print(f"seed {seed} is undecided: {findings.undecided}", flush=True)
            for fault in findings.faults:
                print(f"seed {seed}: {fault}", flush=True)
    for title, rows in tables.items():
        print_table(title, COLUMNS, {**dict(sorted(rows.items())), "all": total})
    rows = {name.replace("|", r"\|"): {"Made": count} for name, count in sorted(compared.items())}
    print_table("Comparison", ["Made"], rows)
    sys.exit(total["Disagreements"] > 0)


if __name__ == "__main__":
    main()
