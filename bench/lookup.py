"""What a big config costs: one connection's look-up, and parsing.

usage: bench/run lookup

lookup.cpp is a Google Benchmark. It looks one connection up among 1,000 sections, for each kind of condition and with
every section matching; the target is 50 µs. Parsing should take the same time for each section, up to the limit of
10,000. With NAGLE_BUILD, that build needs the target `lookup_bench`.
"""
import json
import sys

import lab
from tables import figure, heading, row, verdict


def main() -> None:
    if sys.argv[1:]:
        sys.exit("lookup takes no arguments")
    report = json.loads(lab.execute([str(lab.built("bench/lookup_bench")), "--benchmark_format=json"]).text)
    heading("case", "µs", "target", "result")
    for case in report["benchmarks"]:
        if case.get("error_occurred"):
            raise lab.Failure(f"{case['name']}: {case['error_message']}")
        if case["run_type"] != "iteration":
            continue
        kind, name = case["name"].split("/")
        time = case["real_time"]
        if kind == "look_up":
            row(f"a look-up among 1,000 sections: {name.replace('_', ' ')}", figure(time), "< 50", verdict(time < 50))
        else:
            row(f"parsing one of {int(name):,} sections", figure(time / int(name)), "", "reported")


if __name__ == "__main__":
    main()
