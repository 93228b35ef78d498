"""The segments that a stream of small writes takes, on its own socket and through ssh.

usage: bench/run segments [RUNS]

A program writes 3,000 lines of 40 bytes, one a millisecond, with TCP_NODELAY over a path of 20 ms. The sender's kernel
counts, so the handshake and the login are included. A figure is the median of three runs, or of RUNS, and the lines
that arrived are checked. Three labs run at a time. The target is a quarter of the count with no library.
"""
import shlex
import sys
from statistics import median

import lab
from tables import heading, judged, row

WRITER = shlex.join([sys.executable, str(lab.BENCH / "programs/slow_lines.py")])
JOBS = {"on its own socket": f'"$@" {WRITER} lab', "through ssh": f'{WRITER} | "$@" ssh lab "cat >$PWD/received"'}
LINES = b"".join(b"%039d\n" % number for number in range(3000))


def segments(job: str, launcher: list[str]) -> int:
    with lab.new_folder() as folder:
        command = lab.shell(f"{job} && nstat -asz TcpOutSegs", *launcher)
        words = lab.in_lab("rate=100Mbit,rtt=20ms", command, folder, "socat -u TCP4-LISTEN:7000 CREATE:received").text
        if (folder / "received").read_bytes() != LINES:
            raise lab.Failure(f"other lines arrived from {shlex.join(command)}")
    return int(words.partition("TcpOutSegs")[2].split()[0])


def main() -> None:
    runs, _ = lab.arguments(3, ())
    launchers: list[list[str]] = [
        [], ["env", f"LD_PRELOAD={lab.built('lib/libnagle.so')}"], ["nagle"], ["nagle", "-p", "nagle=on"]]
    heading("segments for 3,000 writes", "no library", "no policy, ≤ ¼", "under nagle, ≤ ¼", "nagle=on, ≤ ¼")
    for title, job in JOBS.items():
        counts = lab.at_once(3, lambda launcher: segments(job, launcher), launchers * runs)
        plain, *others = (median(counts[index::len(launchers)]) for index in range(len(launchers)))
        row(title, f"{plain:.0f}", *(judged(f"{count:.0f}", 4 * count <= plain) for count in others))


if __name__ == "__main__":
    main()
