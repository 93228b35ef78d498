"""The faults that `backlog`, `idle_timeout`, `family` and `udp_rcvbuf` cure.

usage: bench/run keys [RUNS]

tests/programs/faults.sh builds each fault on the loopback of a lab. The real program runs alone, under keys that only
seem to fit, and under the one that does. A figure is the median of three runs, or of RUNS, with the least and the
most. The faults that wait run side by side, and the video on its own afterwards. The file that wget fetches from the
stalling server is compared with its source, and `never` means that it was not whole within 15 s. There are no targets.
"""
import math
import threading
import time
from dataclasses import dataclass
from statistics import median

import lab
from tables import figure, heading, row

starting = threading.Lock()


@dataclass(frozen=True)
class Fault:
    function: str
    title: str
    policies: tuple[str, ...]
    labs_at_once: int = 3

    def once(self, policy: str) -> float:
        launcher = ["nagle", "-p", policy] if policy else ["env"]
        command = lab.shell('source "$1"; "${@:2}"', str(lab.TEST_PROGRAMS / "faults.sh"), self.function, *launcher)
        with starting:
            time.sleep(1)  # so that one lab's start does not count toward the time of another
        with lab.new_folder() as folder:
            answer = lab.in_lab("lan", command, folder).text.split()[-1]
        return math.inf if answer == "never" else float(answer)


WAITING = [
    Fault("crowded_server", "64 clients at once on Python's `http.server`: the slowest, s", ("backlog=128",), 1),
    Fault("stalled_download", "wget, from a server that stops sending once: s",
          ("keepalive=1s:1s:2,user_timeout=2s", "idle_timeout=2s")),
    Fault("slow_lookup", "wget, with a resolver that never answers for IPv6: s", ("prefer=ipv4", "family=ipv4")),
]
VIDEO = Fault("paused_video", "socat receives video by UDP, and its reader pauses for 1 s: % lost",
              ("rcvbuf=4M", "udp_rcvbuf=4M"), 1)


def rows_of(fault: Fault, runs: int) -> list[list[str]]:
    policies = ("", *fault.policies)
    results = lab.at_once(fault.labs_at_once, fault.once, policies * runs)
    rows = []
    for index, policy in enumerate(policies):
        own = results[index::len(policies)]
        rows.append(["" if index else fault.title, f"`{policy}`" if policy else "nothing",
                     *("never" if value == math.inf else figure(value) for value in (median(own), min(own), max(own)))])
    return rows


def main() -> None:
    runs, _ = lab.arguments(3, ())
    heading("fault", "under", "median", "least", "most")
    for faults in WAITING, [VIDEO]:
        for rows in lab.at_once(len(faults), lambda fault: rows_of(fault, runs), faults):
            for cells in rows:
                row(*cells)


if __name__ == "__main__":
    main()
