#!/usr/bin/env python3
"""Runs clang-tidy on FILEs, many at a time. scripts/lint.sh calls it.

usage: scripts/tidy.py BUILD_DIRECTORY FILE...

Nine tenths of clang-tidy's time goes on library headers, so files with the same flags are joined and pay for those
once. A file whose private names clash with another's waits for a later batch.
"""
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BATCH = 20
# The analyzer would use up its whole budget inside the standard library and GoogleTest, for every function.
ANALYZER = "c++-stdlib-inlining=false,c++-template-inlining=false,max-nodes=5000"
EXTRA_FLAGS = ["-w", "-ferror-limit=0", "-fdelayed-template-parsing", "-Xclang", "-analyzer-config", "-Xclang", ANALYZER]


def group_by_flags(build, files):
    """Each file once, even if several targets compile it."""
    left = {Path(file).resolve() for file in files}
    groups = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"]).resolve()
        if file in left:
            left.remove(file)
            words = shlex.split(entry["command"])
            groups.setdefault(tuple(words[1 : words.index("-o")]), []).append(file)
    for file in sorted(left):
        print(f"{file}: no target compiles it, so clang-tidy cannot check it")
    return groups, not left


def tidy(files, flags, *options):
    """Returns whether the files are clean, and the findings, placed in the files that they came from."""
    texts = [file.read_text().rstrip("\n") + "\n" for file in files]
    places = [f"{file}:{line + 1}" for file, text in zip(files, texts) for line in range(text.count("\n"))]
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        joined.write("".join(texts))
        joined.flush()
        neighbours = {f"-iquote{file.parent}" for file in files}
        command = ["clang-tidy", "--quiet", "--config-file=.clang-tidy", *options, joined.name, "--"]
        result = subprocess.run([*command, *flags, *neighbours, *EXTRA_FLAGS], capture_output=True, text=True)
    findings = re.sub(re.escape(joined.name) + r":(\d+)", lambda at: places[int(at[1]) - 1], result.stdout)
    return result.returncode == 0, findings or (result.stderr if result.returncode != 0 else "")


def compiling_together(files, flags):
    """As many of the files as compile as one. The first is always among them."""
    while len(files) > 1:
        _, findings = tidy(files, flags, "--checks=-*,misc-unused-alias-decls")
        broken = set(re.findall(r"^(.+?):\d+:\d+: error: .*\[clang-diagnostic-", findings, re.MULTILINE))
        if not broken:
            break
        rest = files[:1] + [file for file in files[1:] if str(file) not in broken]
        files = rest if len(rest) < len(files) else files[: len(files) // 2]
    return files


def main():
    groups, complete = group_by_flags(Path(sys.argv[1]), sys.argv[2:])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = []
        for flags, files in groups.items():
            while files:
                batch = compiling_together(files[:BATCH], flags)
                files = [file for file in files if file not in batch]
                jobs.append(pool.submit(tidy, batch, flags))
        results = [job.result() for job in jobs]
    print("".join(findings for _, findings in results), end="")
    return 0 if complete and all(clean for clean, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
