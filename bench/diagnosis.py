"""How often the diagnosis names the limit that a connection was built to have.

usage: [SIDE_BY_SIDE=2] bench/run diagnosis [SEED [CASES [status|summary|measure [REGEX]]]]

It draws 100 links, or CASES, from the seed, builds one known limit on each, and asks `nagle status`, the summary of
`nagle CMD`, or `nagle measure`. The cases cover sending and receiving, and every kind comes up once before any comes
up again. REGEX keeps the kinds whose field, name or answer it matches. The targets are 19 in 20 right, and at most 1 in
50 with a wrong cause; `idle` names no cause, and counts as unsure. Answers that are not right go to stderr.

The known confusions: a writer that fills a core may be called `program`, a slow reader `buffer`, and a far writer that
sends in bursts `link`.
"""
import json
import random
import re
import shlex
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tables
from diagnosis_cases import KINDS
from lab import require_bbr, side_by_side_limit

VERDICTS = ("right", "unsure", "wrong")
UNITS = {"bit/s": 1, "kbit/s": 1e3, "Mbit/s": 1e6, "Gbit/s": 1e9}


def script_for(case, through):
    """What runs at the near end. It leaves its JSON in the file `answer`."""
    near = f"bash -c {shlex.quote(case.near)}"
    policy = f"off,{case.policy}" if case.policy else "off"
    if through == "status":
        launcher = f"nagle run -p {policy} -- " if case.policy else ""
        return (f"{launcher}{near} & until [[ $(ss -Htn) ]] || ((SECONDS > 20)); do sleep 0.1; done; "
                f"sleep {case.warm_up:.2f}; nagle status --json answer $!")
    near = "bash -c " + shlex.quote(f"timeout {case.warm_up + 4:.2f} {near}; true")
    if through == "summary":
        return f"nagle -p {policy} --json answer {near}"
    return f"nagle measure -p {policy} --runs 1 --json answer -- {near}"


def answer_in(document, through):
    if through == "status":
        return document["connections"][0]
    return document["variants"][-1] if through == "measure" else document


def gives_the_total(answer, total):
    figure = re.search(r"full at ([0-9.]+) (\S+/s)", answer["explanation"] + answer["receive_explanation"])
    return figure is not None and 0.8 < float(figure[1]) * UNITS[figure[2]] / 8 / total < 1.2


def run_case(seed, number, kind, through):
    field, name, truth, build = kind
    case = build(random.Random(f"{seed} {number}"), field)
    folder = Path(f"case-{number}")
    folder.mkdir()
    command = ["nagle", "lab", "--link", case.link, *(["--far", case.far] if case.far else []), "--", "bash", "-c",
               script_for(case, through)]
    lab = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    try:
        answer = answer_in(json.loads((folder / "answer").read_text()), through)
    except (OSError, ValueError, IndexError):
        print(f"case {number} gave no answer: {shlex.join(command)}\n{lab.stderr}", file=sys.stderr)
        return "failed"
    if answer[field] not in truth.split("|"):
        verdict = "unsure" if answer[field] == "idle" else "wrong"
    else:
        verdict = "wrong" if case.total and through == "status" and not gives_the_total(answer, case.total) else "right"
    if verdict != "right":
        print(f"{verdict}: case {number}, {name}: {field} is {answer[field]}, not {truth}\n  {shlex.join(command)}\n"
              f"  {json.dumps(answer)}\n{lab.stderr}", file=sys.stderr, flush=True)
    return verdict


def main(seed="1", count="100", through="status", only=""):
    if through not in ("status", "summary", "measure"):
        sys.exit(f"'{through}' is not one of: status summary measure")
    require_bbr()
    kinds = [kind for kind in KINDS if re.search(only, " ".join(kind[:3]))]
    if not (kinds and count.isdigit() and int(count) > 0):
        sys.exit("there is no case to run: CASES must be a number above 0, and REGEX must match a field, case or word")
    # Every kind comes up once before any comes up again.
    order = random.Random(seed).sample(kinds, len(kinds))
    drawn = [order[number % len(order)] for number in range(int(count))]
    with ThreadPoolExecutor(side_by_side_limit(2)) as pool:
        verdicts = list(pool.map(lambda number: run_case(seed, number, drawn[number], through), range(len(drawn))))

    counts = Counter(zip(drawn, verdicts))
    tables.heading("field", "case", "right answer", *VERDICTS)
    for kind in sorted(set(drawn), key=lambda kind: (kind[0], kinds.index(kind))):
        field, name, truth, _ = kind
        words = " or ".join(f"`{word}`" for word in truth.split("|"))
        tables.row(f"`{field}`", name, words, *(counts[kind, each] for each in VERDICTS))
    right, unsure, wrong = (verdicts.count(each) for each in VERDICTS)
    least, most = -(-len(drawn) * 19 // 20), len(drawn) // 50
    tables.row("all", f"{len(drawn)} cases from seed {seed}", "", tables.judged(str(right), right >= least), unsure,
               tables.judged(str(wrong), wrong <= most))
    tables.row("target", "", "", f"at least {least}", "", f"at most {most}")
    if "failed" in verdicts:
        sys.exit(f"{verdicts.count('failed')} of the cases gave no answer")


if __name__ == "__main__":
    main(*sys.argv[1:])
