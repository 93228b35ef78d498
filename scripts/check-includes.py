#!/usr/bin/env python3
"""Fails unless includes run one way between the folders of core/, preload/ and harness/.

usage: scripts/check-includes.py [PROJECT_DIRECTORY]
"""
import graphlib
import re
import sys
from pathlib import Path

# Each part may include itself and core/, which both programs link.
PARTS = ("core", "preload", "harness")
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def includes(root):
    """Yields (file, header) for each include of one of the project's own files, both relative to the root."""
    for part in PARTS:
        for file in sorted((root / part).rglob("*.[ch]pp")):
            places = [file.parent, root / part, *(root / other for other in PARTS), root]
            for name in INCLUDE.findall(file.read_text()):
                header = next(((place / name).resolve() for place in places if (place / name).is_file()), None)
                if header and header.is_relative_to(root):
                    yield file.relative_to(root), header.relative_to(root)


def folder_of(file):
    return "/".join(file.parent.parts[:2])


def faults(root):
    graph = {}
    for file, header in includes(root):
        if header.parts[0] not in (file.parts[0], "core"):
            yield f"{file.parts[0]}/ must not include {header.parts[0]}/:\n  {file} includes {header}"
        elif folder_of(file) != folder_of(header):
            graph.setdefault(folder_of(file), {}).setdefault(folder_of(header), f"{file} includes {header}")
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1][::-1]
        steps = [graph[folder][included] for folder, included in zip(circle, circle[1:])]
        yield "\n  ".join(["these folders include each other in a circle:", *steps])


if __name__ == "__main__":
    project = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
    sys.exit("\n".join(faults(project.resolve())) or None)
