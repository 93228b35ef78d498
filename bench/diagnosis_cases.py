"""The cases of diagnosis.py. Each draws a link and two ends so that one limit is far tighter than any other."""
import math
import shlex
import sys
from dataclasses import dataclass

from lab import TEST_PROGRAMS

FLOW = shlex.join([sys.executable, str(TEST_PROGRAMS / "flow.py")])
MSS = 1448
KINDS = []


@dataclass
class Case:
    link: str
    near: str
    far: str
    warm_up: float = 3  # seconds from the connect until `status` looks
    total: float = 0  # bytes a second that the explanation has to give, if any
    policy: str = ""  # for the near end


class Link:
    """Its queue holds from half a round trip, with which cubic can just fill it, to eight."""

    def __init__(self, draw, mbit=(4, 60), ms=(2, 80)):
        self.rate = between(draw, *mbit) * 1e6 / 8
        self.rtt = between(draw, *ms) / 1e3
        self.queue = max(30, round(self.rate * self.rtt / 1500 * between(draw, 0.5, 8)))
        self.seed = draw.randrange(1, 10**6)

    def text(self, *more):
        return ",".join([f"rate={self.rate * 8 / 1e3:.0f}kbit,rtt={self.rtt * 1e6:.0f}us,queue={self.queue}",
                         f"seed={self.seed}", *filter(None, more)])

    def cubic_rate(self, loss):
        return 1.22 * MSS / self.rtt / math.sqrt(loss)

    def jitter(self, draw):
        """On a third of the links. It also reorders packets."""
        return draw.choice(["", "", f"jitter={min(self.rtt * 2e4, 500):.0f}us"])

    def harmless_noise(self, draw, rate):
        """Jitter or loss that leaves ample room for this rate, on some links."""
        loss = 0.002 if self.cubic_rate(0.002) > 4 * rate else 0
        return draw.choice(["", "", f"jitter={min(self.rtt * 2e4, 500):.0f}us", f"loss={loss * 100}%"])


def between(draw, low, high):
    """Evenly on a scale of ratios."""
    return math.exp(draw.uniform(math.log(low), math.log(high)))


def flow(side, role, **keys):
    return " ".join([FLOW, side, role, *(f"{key}={value:.6f}" for key, value in keys.items())])


def transfer(field, link, writer=None, reader=None, connections=1, **more):
    """The near end writes if the field is `limit`, and reads if it is `receive_limit`."""
    ends = [("write", writer or {}), ("read", reader or {})]
    (near, near_keys), (far, far_keys) = ends if field == "limit" else reversed(ends)
    return Case(link, flow("connect", near, connections=connections, **near_keys), flow("listen", far, **far_keys),
                **more)


def exchange(link, asker, answerer, **sizes):
    return Case(link, flow("connect", "ask", **asker, **sizes), flow("listen", "answer", **answerer, **sizes), 1)


def kind(name, sending=None, receiving=None):
    """Registers a builder with its true word in each field that it is for."""

    def register(build):
        KINDS.extend((field, name, word, build)
                     for field, word in (("limit", sending), ("receive_limit", receiving)) if word)

    return register


@kind("a full link", "link", "link")
def _(draw, field):
    link = Link(draw)
    return transfer(field, link.text(link.jitter(draw)))


@kind("a full link, under bbr", "link", "link")
def _(draw, field):
    loss = draw.choice(["", f"loss={between(draw, 0.1, 2):.2f}%"])
    return transfer(field, Link(draw).text("congestion=bbr", loss))


@kind("connections that share a link", "link", "link")
def _(draw, field):
    link = Link(draw)
    return transfer(field, link.text(), connections=draw.randint(2, 6), total=link.rate * MSS / 1500)


@kind("random loss", "loss", "loss")
def _(draw, field):
    while True:
        link, loss = Link(draw, (20, 200), (10, 100)), between(draw, 0.003, 0.03)
        if link.cubic_rate(loss) < link.rate / 4:
            return transfer(field, link.text(f"loss={loss * 100:.2f}%", link.jitter(draw)), warm_up=4)


@kind("loss without SACK, under bbr", "sack")
def _(draw, field):
    return transfer(field, Link(draw, (40, 100), (30, 60)).text(f"loss={draw.uniform(1, 3):.2f}%,sack=off,congestion=bbr"))


def small_buffer(draw):
    """A link, and a size that is well below what it holds."""
    link = Link(draw, (60, 200), (30, 100))
    return link, between(draw, 16384, min(link.rate * link.rtt / 6, 100_000))


@kind("a small send buffer", "buffer")
def _(draw, field):
    link, size = small_buffer(draw)
    return transfer(field, link.text(), writer={"sndbuf": size})


@kind("a small receive buffer", "buffer", "buffer")
def _(draw, field):
    link, size = small_buffer(draw)
    return transfer(field, link.text(), reader={"rcvbuf": size})


@kind("a slow reader", "receiver", "program")
def _(draw, field):
    link = Link(draw)
    return transfer(field, link.text(), reader={"rate": link.rate * between(draw, 0.1, 0.5)}, warm_up=4)


@kind("a slow writer", "program", "sender")
def _(draw, field):
    link = Link(draw)
    rate = link.rate * between(draw, 0.08, 0.5)
    writer = {"rate": rate, "size": between(draw, 500, min(65536, rate / 8))}
    return transfer(field, link.text(link.harmless_noise(draw, rate)), writer=writer)


@kind("a writer that fills a core", "cpu")
def _(draw, field):
    link = Link(draw, (50, 500), (1, 20))
    writer = {"rate": link.rate * between(draw, 0.15, 0.5), "size": between(draw, 1000, 65536), "spin": 1}
    return transfer(field, link.text(), writer=writer)


@kind("the program's own ceiling", "max-rate", "max-rate")
def _(draw, field):
    link = Link(draw, (20, 100), (10, 80))
    rate = link.rate * between(draw, 0.1, 0.5)
    if field == "limit":
        return transfer(field, link.text(), writer={"pace": rate})
    return transfer(field, link.text(), reader={"clamp": max(rate * link.rtt, 4 * MSS)})


@kind("`upload` or `download`", "max-rate", "max-rate")
def _(draw, field):
    link = Link(draw, (20, 100), (10, 80))
    key = "upload" if field == "limit" else "download"
    return transfer(field, link.text(), policy=f"{key}={link.rate * between(draw, 0.1, 0.5) * 8 / 1e3:.0f}kbit")


@kind("`max_delay`", "max-rate", "max-rate")
def _(draw, field):
    link = Link(draw, ms=(10, 80))
    link.queue = max(link.queue, round(link.rate * 0.1 / 1500))
    return transfer(field, link.text(), policy="max_delay=10ms", warm_up=4)


def through_ssh(field, ssh):
    """dbclient compresses, so zeros would not do for it."""
    return f"{ssh} 'cat >/dev/null' </dev/zero" if field == "limit" else f"{ssh} cat /dev/urandom >/dev/null"


@kind("ssh on a full link", "link", "link")
def _(draw, field):
    return Case(Link(draw).text(), through_ssh(field, "ssh lab"), "", 4)


@kind("OpenSSH's window", "ssh-window", "ssh-window")
def _(draw, field):
    link = Link(draw, (250, 400), (150, 220))
    return Case(link.text("congestion=bbr"), through_ssh(field, "ssh lab"), "", 7)


@kind("Dropbear's window", "ssh-window", "ssh-window")
def _(draw, field):
    link = Link(draw, (50, 200), (15, 80)).text()
    if field == "limit":
        return Case(link, through_ssh(field, "ssh -p 2222 lab"),
                    "dropbearconvert openssh dropbear /run/nagle-lab/host_key key && "
                    "exec dropbear -F -E -r key -P pid -p 2222")
    convert = "dropbearconvert openssh dropbear /run/nagle-lab/home/.ssh/id_ed25519 key"
    return Case(link, f"{convert} && HOME=$PWD {through_ssh(field, 'dbclient -y -i key lab')}", "", 5)


@kind("ssh with a slow source", "program", "sender")
def _(draw, field):
    link = Link(draw, (20, 100), (15, 80))
    pause = 16384 / between(draw, 100e3, link.rate / 3)
    source = shlex.join([sys.executable, "-c", f"import os, time\nwhile os.write(1, bytes(16384)): time.sleep({pause:.4f})"])
    near = f"{source} | ssh lab 'cat >/dev/null'" if field == "limit" else f"ssh lab {shlex.quote(source)} >/dev/null"
    return Case(link.text(), near, "", 4)


def small_messages(draw):
    return {"request": draw.randint(60, 1200), "answer": draw.randint(60, 1200)}


@kind("Nagle's algorithm at this end", "stall")
def _(draw, _field):
    return exchange(Link(draw, (10, 500), (0.2, 60)).text(), {"parts": 2}, {}, **small_messages(draw))


@kind("Nagle's algorithm at the far end", "stall")
def _(draw, _field):
    return exchange(Link(draw, (10, 500), (0.2, 60)).text(), {}, {"parts": 2}, **small_messages(draw))


@kind("a server that takes its time", "idle|program")
def _(draw, _field):
    server = {"pause": draw.choice([0.025, 0.1]), "nodelay": 1, "parts": draw.choice([1, 2]), "midway": 0}
    server["midway"] = draw.choice([0, 1]) if server["parts"] == 2 else 0
    link = Link(draw, (10, 500), (0.2, server["pause"] * 600))
    return exchange(link.text(), {"nodelay": 1, "parts": draw.choice([1, 2])}, server, **small_messages(draw))


@kind("one answer after another", "round-trips", "round-trips")
def _(draw, field):
    sizes = {"request": between(draw, 60, 1200), "answer": between(draw, 60, 1200)}
    sizes["request" if field == "limit" else "answer"] = between(draw, 60, 12_000)
    return exchange(Link(draw, (50, 500), (10, 200)).text(), {"nodelay": 1}, {"nodelay": 1}, **sizes)


@kind("a small MTU", "mtu", "mtu")
def _(draw, field):
    link = Link(draw).text(f"mtu={draw.randint(1280, 1480)}")
    if field == "limit" and draw.random() < 0.5:
        return transfer(field, link, warm_up=1)
    # From 14 KB on, the first window has no short packet at its end, and nothing at all reaches the receiver.
    size = between(draw, 2000, 20_000)
    return exchange(link, {}, {}, **{"request" if field == "limit" else "answer": size})


@kind("a handshake without an answer", "unreachable")
def _(draw, field):
    return transfer(field, Link(draw).text("loss=100%"), warm_up=draw.uniform(0.5, 3))


@kind("a path that goes dead", "dead-peer")
def _(draw, field):
    link = Link(draw).text("at=2s,loss=100%")
    case = draw.choice([transfer(field, link), exchange(link, {"pause": 0.02}, {}, **small_messages(draw))])
    case.warm_up = draw.uniform(3, 5)
    return case


@kind("no traffic", "idle", "idle")
def _(draw, _field):
    return Case(Link(draw).text(), flow("connect", "silent"), flow("listen", "silent"), 1)
