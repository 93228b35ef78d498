"""A path of the kernel's own netem, from this machine to a namespace that the machine knows as `backup` and `lab`.

    this machine            router                      far
    wan, fq_codel  <------> near [bridge] far <-------> eth
                            netem         netem
"""
from dataclasses import dataclass

from machine import eventually, sh

NEAR, FAR = "198.18.0.1", "198.18.0.2"


@dataclass(frozen=True)
class Link:
    mbit: int
    rtt_ms: int
    queue: int
    loss_percent: float = 0

    @property
    def payload_mbit(self):
        return self.mbit * 1448 / 1500

    def for_lab(self):
        return f"rate={self.mbit}Mbit,rtt={self.rtt_ms}ms,queue={self.queue},loss={self.loss_percent}%"

    def for_netem(self):
        """netem's limit also counts the packets that are on their way, and its rate counts Ethernet's 14 bytes."""
        on_their_way = round(self.mbit * self.rtt_ms / 2 / 12)
        return (f"delay {self.rtt_ms / 2}ms rate {self.mbit}mbit -14 loss {self.loss_percent}% "
                f"limit {self.queue + on_their_way}")


LOSSY = Link(mbit=20, rtt_ms=60, queue=300, loss_percent=1)


def build():
    sh(f"""
        ip netns add router; ip netns add far
        ip link add wan type veth peer near netns router
        ip -n router link add far type veth peer eth netns far
        ip -n router link add bridge type bridge
        ip -n router link set dev near master bridge; ip -n router link set dev far master bridge
        ip address add {NEAR}/24 dev wan; ip -n far address add {FAR}/24 dev eth
        # Without offloads, netem delays and loses single packets.
        ethtool -K wan tso off gso off; ip netns exec far ethtool -K eth tso off gso off
        ip link set dev wan up
        for device in near far bridge; do ip -n router link set dev $device up; done
        for device in lo eth; do ip -n far link set dev $device up; done
        tc -n far qdisc add dev eth root fq_codel
        # The disk's image has no file capabilities, which is how Debian lets users ping.
        sysctl net.ipv4.ping_group_range='0 65535'
        # Otherwise one run would teach the next.
        sysctl net.ipv4.tcp_no_metrics_save=1; ip netns exec far sysctl net.ipv4.tcp_no_metrics_save=1
        printf '%s\\n' '{NEAR} near' '{FAR} backup lab' >>/etc/hosts""")


def shape(link):
    sh(f"""
        tc qdisc del dev wan root 2>&1 || true
        tc qdisc add dev wan root fq_codel
        for device in near far; do tc -n router qdisc replace dev $device root netem {link.for_netem()}; done""")


def narrow_own_device(mbit):
    """Makes this machine's own device the slowest link, so that the queue stands in its fq_codel."""
    sh(f"""
        tc qdisc replace dev wan root handle 1: tbf rate {mbit}mbit burst 3100 latency 1s
        tc qdisc add dev wan parent 1:1 fq_codel""")


def serve(name, port, command, user="root"):
    """Keeps a server running at the far end, and returns once it listens."""
    sh(f"systemd-run --unit far-{name} --uid {user} --property NetworkNamespacePath=/run/netns/far {command}")
    assert eventually(lambda: sh(f"ss -N far -Htln sport = :{port}"))
