"""The library's own speed and memory.

usage: bench/run library [ROUNDS] [batching|sizes|calls|round-trip|left-alone|start|scale|deadline]...

library_subject.cpp streams over loopback for 80 ms to a peer without the library, each end on its own core, until the
peer has read everything. Rows give speed, except those for the round trip, the start and CPU, which give time. Each
row has its own number of rounds, unless ROUNDS is given. callgrind counts instructions, and strace system calls.

`batching` is a loop that does nothing but write, and its baselines set TCP_NODELAY, as do the rows with "Nagle off".
Without the library each such write is a packet, so those speed-ups are an upper bound that no real program reaches.

A batch of exactly 64 KiB is two packets on loopback, and `buffer` stops at one. Beside a batch that does too, it pays
for its checks and for three more system calls in each buffer. `cork` pays for its deadline: the thread takes time,
and makes the kernel count references to the descriptor at each call. Writes of 16,000 B with Nagle's algorithm on,
and of 64 KiB and more, pass straight through. The deadline's rows need a free core.
"""
import re
from dataclasses import dataclass
from pathlib import Path

import lab
from tables import Ratio, heading, ratio, row, verdict

BUFFER = "coalesce=buffer"
CORK = "coalesce=cork"
EMPTY = "empty"


@dataclass(frozen=True)
class Variant:
    """A workload, and what it runs under: a policy, a library that does nothing, or none."""
    workload: str
    policy: str = ""

    def run(self, *tool: str) -> lab.Output:
        library = Path("libempty.so").resolve() if self.policy == EMPTY else lab.built("lib/libnagle.so")
        variables = {"NAGLE_POLICY": self.policy, "LD_PRELOAD": str(library) if self.policy else ""}
        return lab.execute([*tool, "./library_subject", *self.workload.split()], variables=variables)

    def cost(self) -> float:
        return float(self.run().text)


def costs(rounds: int, *variants: Variant) -> list[list[float]]:
    return list(lab.in_rounds(rounds, variants, lambda variant, _: variant.cost()).values())


def at_least(work: str, beside: str, result: Ratio, least: float) -> None:
    row(work, beside, result.text("×"), f"≥ {least}×", verdict(result.value >= least))


def at_most(work: str, beside: str, result: Ratio, most: float) -> None:
    row(work, beside, result.text("×"), f"≤ {most}×", verdict(result.value <= most))


def batching(rounds: int) -> None:
    writes = "stream write 64 nodelay"
    ours, batch, packet = costs(rounds or 41, Variant(writes, BUFFER), Variant("stream batch 64 nodelay"),
                                Variant("stream segment 64 nodelay"))
    at_least("64 B writes, `buffer`", "batching into 64 KiB by hand", ratio(batch, ours), 0.9)
    row("the same", "batching into one packet by hand", ratio(packet, ours).text("×"), "", "reported")
    ours, threads, forked = costs(rounds or 41, Variant(writes, BUFFER), Variant("stream write 64 threads", BUFFER),
                                  Variant("stream write 64 forked", BUFFER))
    at_least("the same with a thread from the start", "one thread", ratio(ours, threads), 0.97)
    at_least("the same in a child, whose parent has closed the socket", "no fork", ratio(ours, forked), 0.9)
    own, buffer, cork = costs(rounds or 41, Variant("stream write 64 cork"), Variant(writes, BUFFER),
                              Variant(writes, CORK))
    at_least("64 B writes, `buffer`", "the program's own `TCP_CORK`", ratio(own, buffer), 12)
    at_least("64 B writes, `cork`", "the program's own `TCP_CORK`", ratio(own, cork), 0.97)


def in_both_modes(workload: str, rounds: int) -> list[list[float]]:
    return costs(rounds, Variant(workload), Variant(workload, BUFFER), Variant(workload, CORK))


def never_slower(work: str, workloads: list[str], rounds: int) -> None:
    """One row for several workloads, which shows the least speed-up of each mode among them."""
    results = [in_both_modes(workload, rounds) for workload in workloads]
    buffer, cork = (min((ratio(each[0], each[mode]) for each in results), key=lambda gain: gain.value)
                    for mode in (1, 2))
    row(work, "no library", f"`buffer` {buffer.text('×')}, `cork` {cork.text('×')}", "≥ 0.97×",
        verdict(min(buffer.value, cork.value) >= 0.97))


def sizes(rounds: int) -> None:
    for size in 16, 256, 4096, 16000:
        for state, socket in ("off", "nodelay"), ("on", "nagle"):
            never_slower(f"{size} B writes, Nagle {state}", [f"stream write {size} {socket}"],
                         rounds or (7 if size < 4096 else 31))
    never_slower("64 KiB and 1 MiB writes, Nagle off and on: the least",
                 [f"stream write {size} {socket}" for size in (65536, 1 << 20) for socket in ("nodelay", "nagle")],
                 rounds or 31)


def calls(rounds: int) -> None:
    for size in 64, 65536:
        never_slower(f"{size} B by `writev`, `send`, `sendmsg` or after `poll`: the least",
                     [f"stream {call} {size} nodelay" for call in ("writev", "send", "sendmsg", "poll")],
                     rounds or (7 if size < 4096 else 31))


def round_trip(rounds: int) -> None:
    plain, *modes = in_both_modes("ping 64", rounds or 31)
    buffer, cork = (ratio(mode, plain) for mode in modes)
    row("one write, one read: round trip", "no library", f"`buffer` {buffer.text('×')}, `cork` {cork.text('×')}",
        "≤ 1.1×", verdict(max(buffer.value, cork.value) <= 1.1))


def instructions(variant: Variant) -> int:
    """Each line of the report begins with its process, and the first is that of the subject itself."""
    report = variant.run("valgrind", "--tool=callgrind", "--callgrind-out-file=callgrind.out").errors
    return int(re.findall(rf"{report.split()[0]} Collected : (\d+)", report)[0])


def system_calls(variant: Variant) -> int:
    return variant.run("strace").errors.count("\n")


def left_alone(_rounds: int) -> None:
    """The difference between a long run and a short one leaves out what a process does once."""
    workloads = ("write file", "read pipe", "read tcp", "sendmsg tcp", "poll tcp", "ppoll tcp", "select tcp")
    most = []
    for count in instructions, system_calls:
        def per_call(workload: str, policy: str) -> float:
            short, long = (count(Variant(f"calls {workload} {number}", policy)) for number in (1000, 11_000))
            return (long - short) / 10_000

        most.append(max(0, *(per_call(workload, "bulk") - per_call(workload, "") for workload in workloads)))
    row("seven calls on files, pipes and sockets under `bulk`: the most", "no library",
        f"{most[0]:+.0f} instructions, {most[1]:+.0f} system calls", "≤ 25, 0",
        verdict(most[0] <= 25.4 and most[1] < 0.01))


def start(rounds: int) -> None:
    Path("empty.cpp").write_text("int empty;\n")
    # Like libnagle, it must not bring the C++ runtime with it.
    lab.compile_program(Path("empty.cpp"), "-shared", "-fPIC", "-nodefaultlibs", name="libempty.so")
    empty, ours = costs(rounds or 61, Variant("start /bin/true", EMPTY), Variant("start /bin/true", "bulk"))
    at_most("starting `/bin/true`", "an empty preloaded library", ratio(ours, empty), 1.05)


def scale(rounds: int) -> None:
    few, many = costs(rounds or 11, Variant("own 1000", BUFFER), Variant("own 10000", BUFFER))
    at_most("10,000 connections, `buffer`: CPU per write, outside the kernel", "1,000 connections",
            ratio(many, few), 1.1)
    one, two = costs(rounds or 11, Variant("spread 2 1", BUFFER), Variant("spread 2 2", BUFFER))
    at_most("two threads, `buffer`: CPU per write", "one thread", ratio(two, one), 1.25)
    size = Variant("memory 10000", BUFFER).cost() - Variant("memory 10000").cost()
    row("memory per idle connection", "no library", f"{size:.0f} B", "≤ 256 B", verdict(size <= 256))


def deadline(_rounds: int) -> None:
    for activity in "sleep", "compute":
        late = Variant(f"deadline {activity}", BUFFER).cost() / 1e6 - 1
        row(f"1 ms deadline, the program {activity}s", "the deadline", f"{late:.2f} ms late (99th percentile)",
            "0 to 1 ms", verdict(0 <= late <= 1))
    wakes = Variant("idle", BUFFER).cost()
    row("wake-ups in an idle second", "", f"{wakes:.0f}", "0", verdict(wakes == 0))


GROUPS = {"batching": batching, "sizes": sizes, "calls": calls, "round-trip": round_trip, "left-alone": left_alone,
          "start": start, "scale": scale, "deadline": deadline}


def main() -> None:
    rounds, words = lab.arguments(0, GROUPS)
    lab.compile_program(lab.BENCH / "library_subject.cpp")
    heading("work", "beside", "figure", "target", "result")
    for name in lab.chosen(GROUPS, words):
        GROUPS[name](rounds)


if __name__ == "__main__":
    main()
