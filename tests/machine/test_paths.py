"""The same transfers over the kernel's netem and in `nagle lab`, as an ordinary user. Rates are the receiver's."""
import re
import statistics
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import network
import pytest
from machine import SOURCE, sh
from network import LOSSY, Link

HOME_LINE = Link(mbit=10, rtt_ms=30, queue=200)
SHORT_QUEUE = Link(mbit=15, rtt_ms=40, queue=10)
STREAM = "python3 -S /tmp/stream.py"
SECONDS = 20
DRIVERS = {"library": "env LD_PRELOAD=libnagle.so NAGLE_POLICY={}", "supervisor": "nagle -p {} env -u LD_PRELOAD"}
each_driver = pytest.mark.parametrize("driver", DRIVERS)
each_direction = pytest.mark.parametrize("direction", ["up", "down"])


@dataclass
class Run:
    """From the fifth second on: Mbit/s, and the median ping in milliseconds."""
    own: float
    neighbour: float
    ping: float


@pytest.fixture(scope="module", autouse=True)
def stream_server(far_end):
    sh(f"install -m 755 {SOURCE}/tests/programs/stream.py /tmp")
    network.serve("stream", 9100, f"{STREAM} serve", "user")
    yield
    sh("systemctl stop far-stream")


def rate(record, start):
    arrivals = [line.split() for line in record.read_text().splitlines()] if record.exists() else []
    return sum(int(size) for moment, _, size in arrivals if 5 < float(moment) - start <= SECONDS) * 8e-6 / (SECONDS - 5)


def play(emulator, launcher="", direction="up", has_neighbour=False):
    """`emulator` is the command that puts a script on the link."""
    folder = Path(mkdtemp(dir="/tmp"))
    folder.chmod(0o777)
    neighbour = f"(sleep 1; {STREAM} {direction} {folder}/neighbour {SECONDS}) &" if has_neighbour else ""
    (folder / "script").write_text(f"""
        date +%s.%N >start; (sleep 5; ping -i 0.2 -w {SECONDS - 5} lab >ping) & {neighbour}
        {launcher} {STREAM} {direction} {folder}/own {SECONDS + 1} && wait""")
    print(sh(f"cd {folder}; {emulator} sh script", "user"), end="")
    start = float((folder / "start").read_text())
    pings = [float(time) for time in re.findall(r"time=([\d.]+)", (folder / "ping").read_text())]
    return Run(rate(folder / "own", start), rate(folder / "neighbour", start), statistics.median(pings))


def compare(link, launcher="", direction="up", has_neighbour=False):
    network.shape(link)
    in_lab = f"nagle lab --link {link.for_lab()} --far '{STREAM} serve' --"
    netem, lab = (play(emulator, launcher, direction, has_neighbour) for emulator in ("", in_lab))
    for name, run in ("netem", netem), ("lab", lab):
        beside = f", a neighbour {run.neighbour:.2f}" if has_neighbour else ""
        print(f"{name:5} {link.for_lab()}: {run.own:.2f} Mbit/s{beside}, ping {run.ping:.1f} ms")
    return netem, lab


def test_the_lab_has_netems_rate_and_queue():
    netem, lab = compare(HOME_LINE)
    assert lab.own == pytest.approx(netem.own, rel=0.03)
    assert lab.ping == pytest.approx(netem.ping, rel=0.25)


def test_the_lab_has_netems_round_trip_and_loss():
    netem, lab = compare(LOSSY)
    assert lab.ping == pytest.approx(netem.ping, abs=2)
    assert 0.6 < lab.own / netem.own < 1.6  # each has its own losses, and only some thirty of them


@each_driver
def test_auto_cures_loss(driver):
    for run in compare(LOSSY, DRIVERS[driver].format("auto")):
        assert run.own > 0.8 * LOSSY.payload_mbit


@each_driver
def test_auto_keeps_the_rate_of_a_clean_line(driver):
    for run in compare(HOME_LINE, DRIVERS[driver].format("auto")):
        assert run.own > 0.95 * HOME_LINE.payload_mbit


@each_driver
def test_auto_leaves_a_neighbour_room_at_a_short_queue(driver):
    for run in compare(SHORT_QUEUE, DRIVERS[driver].format("auto"), "up", True):
        assert run.neighbour > 0.4 * SHORT_QUEUE.payload_mbit
        assert run.own > 0.2 * SHORT_QUEUE.payload_mbit


@each_driver
@each_direction
def test_background_fills_the_line_without_a_queue(driver, direction):
    for run in compare(HOME_LINE, DRIVERS[driver].format("background"), direction):
        assert run.own > 0.88 * HOME_LINE.payload_mbit
        assert run.ping < HOME_LINE.rtt_ms + 15


@each_driver
@each_direction
def test_background_gives_way(driver, direction):
    for run in compare(HOME_LINE, DRIVERS[driver].format("background"), direction, True):
        assert run.neighbour > 0.85 * HOME_LINE.payload_mbit


@each_driver
@each_direction
def test_a_limit_holds(driver, direction):
    for run in compare(HOME_LINE, DRIVERS[driver].format(f"{direction}load=4Mbit"), direction):
        assert run.own == pytest.approx(4, rel=0.05)


@each_driver
@pytest.mark.parametrize("policy, mbit", [("auto", 9.56), ("background", 9.56), ("upload=4Mbit", 4)])
def test_a_queue_in_the_senders_own_fq_codel_does_no_harm(driver, policy, mbit):
    network.shape(Link(mbit=100, rtt_ms=30, queue=1000))
    network.narrow_own_device(10)
    run = play("", DRIVERS[driver].format(policy))
    print(f"{run.own:.2f} Mbit/s, ping {run.ping} ms")
    assert run.own == pytest.approx(mbit, rel=0.1)
    assert run.ping < 35
