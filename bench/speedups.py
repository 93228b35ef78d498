"""The speed-ups that the project claims, and the accuracy of the lab.

usage: bench/run speedups [ROUNDS] [marking|neutral|loss|stall|buffers|chatty|lab]...

  marking  ssh on `wifi-qos`: the bare library, `nagle=on`, and `ProxyCommand nc`
  neutral  `nagle=on` on that link without its slow queue, where no gain is expected
  loss     ssh, rsync and borg on `lossy`, each run in a lab of its own, with a seed for each round
  stall    two writes and a read, again and again
  buffers  programs that fix their socket buffers, on `longfat`
  chatty   a million small writes with TCP_NODELAY over loopback
  lab      each preset's rate within 5%, and its round trip within 1 ms or 5%

There are six rounds unless ROUNDS is given. Except for `loss`, `nagle measure` runs them, and its baseline `off` has
the library loaded to observe. Only its times are used. They include the login. Every copy is compared with its source,
and the server of `workload` checks every byte.

iperf3 stops its clock while data is still in the send buffer, so its row compares the rates that its server saw, in
half as many rounds. It cannot check its data, so a second row has `workload` fix the same buffers.
"""
import json
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import lab
import transfers
from tables import figure, heading, ratio, row, seconds, verdict

Rows = list[list[str]]
NO_GAIN = "none expected"
BUFFERS = "sndbuf=auto,rcvbuf=auto"
SERVE = "workload serve lab 7000 >/dev/null"


def compared(case: str, policy: str, before: list[float], after: list[float], target: float | str) -> list[str]:
    """The target is the least speed-up, or a remark in its place."""
    gain = ratio(before, after)
    result = [target, "reported"] if isinstance(target, str) else [f"≥ {target}×", verdict(gain.value >= target)]
    return [case, f"`{policy}`", seconds(median(before)), seconds(median(after)), gain.text("×"), *result]


def measure(rounds: int, policies: Sequence[str], *rest: str) -> list[str]:
    return ["nagle", "measure", "--runs", str(rounds), "--json", "result.json",
            *(word for policy in policies for word in ("-p", policy)), *rest]


def measured(folder: Path) -> list[list[float]]:
    """The seconds of each variant in each round, beginning with `off`."""
    variants = json.loads((folder / "result.json").read_text())["variants"]
    if any(variant["verdict"] == "failed" for variant in variants):
        raise lab.Failure(f"a variant failed: {variants}")
    return [variant["seconds"]["runs"] for variant in variants]


def ssh_upload(link: str, rounds: int, policies: Sequence[str], ssh: Sequence[str], *options: str) -> list[list[float]]:
    """Each round has a lab of its own, and two run at a time."""
    def one_round(seed: int) -> list[list[float]]:
        with lab.new_folder() as folder:
            (folder / "data").write_bytes(os.urandom(3 * transfers.MIB))
            check = "if [ -e copy ]; then cmp data copy && rm copy; fi"
            lab.in_lab(f"{link},seed={seed}", measure(1, policies, *options, "--input", "data", "--prepare", check,
                                                      "--", *ssh, "lab", f"cat >'{folder}/copy'"), folder)
            lab.execute(["cmp", "data", "copy"], folder)
            return measured(folder)

    return [[runs[0] for runs in variant] for variant in zip(*lab.at_once(2, one_round, range(1, rounds + 1)))]


def workload(case: str, link: str, habits: str, rounds: int, targets: dict[str, float | str]) -> Rows:
    with lab.new_folder() as folder:
        command = measure(rounds, list(targets), "--", "workload", "send")
        if link:
            lab.in_lab(link, [*command, "lab", "7000", *habits.split()], folder, SERVE)
        else:
            with subprocess.Popen(["workload", "serve", "127.0.0.1", "0"], stdout=subprocess.PIPE, text=True) as server:
                try:
                    assert server.stdout
                    lab.execute([*command, "127.0.0.1", server.stdout.readline().strip(), *habits.split()], folder)
                finally:
                    server.terminate()
        off, *others = measured(folder)
    return [compared(case, policy, off, times, target) for (policy, target), times in zip(targets.items(), others)]


def marking(rounds: int) -> Rows:
    # With no policy in its environment, the library is as bare as LD_PRELOAD=libnagle.so.
    ssh = ["sh", "-c", '[ "$NAGLE_POLICY" != bulk ] || unset NAGLE_POLICY; exec "$@"', "sh", *lab.SSH,
           "-o", "ProxyCommand={proxy}"]
    off, bare, nagle, nc, *_ = ssh_upload("wifi-qos", rounds, ["bulk", "nagle=on"], ssh,
                                          "--scan", "proxy=none,nc %h %p")
    case = "ssh, 3 MiB, `wifi-qos`"
    return [compared(case, "LD_PRELOAD alone", off, bare, 5), compared(case, "nagle=on", off, nagle, NO_GAIN),
            compared("the same, against `ProxyCommand nc`", "LD_PRELOAD alone", nc, bare, 0.95)]


def neutral(rounds: int) -> Rows:
    off, nagle = ssh_upload("wifi-qos,bulk_share=100%", rounds, ["nagle=on"], lab.SSH)
    return [compared("ssh, 3 MiB, `wifi-qos` without `bulk_share`", "nagle=on", off, nagle, NO_GAIN)]


def loss(rounds: int) -> Rows:
    """The plain runs spend nearly all their time waiting for cubic, so they go beside the others."""
    lab.require_bbr()
    sizes = {"ssh": 20, "rsync": 20, "borg": 28}
    runs = [(job, seed) for seed in range(1, rounds + 1) for job in sizes]

    def timed(job: str, seed: int, *launcher: str) -> float:
        return transfers.timed(job, f"lossy,seed={seed}", sizes[job], launcher)

    with ThreadPoolExecutor(18) as pool:
        plain = {}
        for run in runs:
            plain[run] = pool.submit(timed, *run)
            time.sleep(0.5)  # so that the logins do not wait for a core
        ours = {run: timed(*run, "nagle", "run", "-p", "lossy", "--") for run in runs}
    return [compared(f"{job}, {size} MiB, `lossy`", "lossy", [plain[run].result() for run in runs if run[0] == job],
                     [ours[run] for run in runs if run[0] == job], 8) for job, size in sizes.items()]


def stall(rounds: int) -> Rows:
    return workload("write, write, read; 100 times, 4 ms", "rtt=4ms", "rounds=100 writes=2", rounds,
                    {"interactive": 8, "coalesce=cork": 8, "coalesce=buffer": 8})


def received_mbit(report: Path) -> float:
    return float(json.loads(report.read_text())["end"]["sum_received"]["bits_per_second"]) / 1e6


def buffers(rounds: int) -> Rows:
    servers = f"exec >/dev/null 2>&1; iperf3 -s -p 5201 & nagle run -p {BUFFERS} -- iperf3 -s -p 5202"
    client = ('port=5202; [ "$NAGLE_POLICY" != off ] || port=5201; '
              'iperf3 -c lab -p $port -w 64k -t 7 --json >$port-$(date +%s).json')
    with lab.new_folder() as folder:
        lab.in_lab("longfat", measure((rounds + 1) // 2, [BUFFERS], "--", "sh", "-c", client), folder, servers)
        before, after = ([received_mbit(file) for file in sorted(folder.glob(f"{port}-*"))] for port in (5201, 5202))
    gain = ratio(after, before)
    return [["`iperf3 -w 64k`, 7 s, `longfat`", f"`{BUFFERS}` at both ends", f"{figure(median(before))} Mbit/s",
             f"{figure(median(after))} Mbit/s", gain.text("×"), "≥ 20×", verdict(gain.value >= 20)],
            *workload("4 MiB with 64 KiB buffers, `longfat`", "longfat", "writes=64 size=64K buffers=64K", rounds,
                      {BUFFERS: "data intact"})]


def chatty(rounds: int) -> Rows:
    return workload("a million 64-byte writes with `TCP_NODELAY`, loopback", "", "writes=1000000 nodelay", rounds,
                    {"coalesce=cork": 2, "coalesce=buffer": 20})


def accuracy_of(link: str, mbit: int, milliseconds: int, packet_microseconds: int = 0) -> list[str]:
    """A full packet has 1500 bytes, 1448 of them data. Several streams fill a path that one send buffer cannot."""
    with lab.new_folder() as folder:
        script = "workload send lab 7000 rounds=15 size=1 nodelay && iperf3 -c lab -P 4 -O 2 -t 3 --json >rate.json"
        rtt = float(lab.in_lab(link, lab.shell(script), folder, f"iperf3 -s >/dev/null 2>&1 & {SERVE}").text)
        rate = received_mbit(folder / "rate.json")
    ideal = 1448 * 8 / (1500 * 8 / mbit + packet_microseconds)
    is_met = abs(rate / ideal - 1) <= 0.05 and abs(rtt - milliseconds) <= max(1, milliseconds / 20)
    return [f"the link `{link}`", "", "", f"{figure(rate)} Mbit/s, {figure(rtt)} ms", "",
            f"{figure(ideal)} Mbit/s, {milliseconds} ms", verdict(is_met)]


def accuracy(_rounds: int) -> Rows:
    return [accuracy_of("lan", 500, 1), accuracy_of("dsl", 16, 20), accuracy_of("wifi", 40, 4, 100),
            accuracy_of("wifi-qos", 28, 4), accuracy_of("lossy,loss=0%", 100, 40), accuracy_of("longfat", 500, 100)]


GROUPS: dict[str, Callable[[int], Rows]] = {"marking": marking, "neutral": neutral, "loss": loss, "stall": stall,
                                            "buffers": buffers, "chatty": chatty, "lab": accuracy}


def main() -> None:
    rounds, words = lab.arguments(6, GROUPS)
    heading("case", "policy", "without", "measured", "speed-up (95% interval)", "target", "result")
    for name in lab.chosen(GROUPS, words):
        for cells in GROUPS[name](rounds):
            row(*cells)


if __name__ == "__main__":
    main()
