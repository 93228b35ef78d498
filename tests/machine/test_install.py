"""The first boot: a machine that has never had libnagle gets the package."""
from machine import PACKAGE, attempt, congestion_control, sh, shown

FORCE_BBR = """NAGLE_POLICY=congestion=bbr LD_PRELOAD=libnagle.so python3 -c '
import socket
listener = socket.create_server(("127.0.0.1", 0))
print(socket.create_connection(listener.getsockname()).getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 3))'"""


def test_the_machine_starts_without_bbr():
    assert congestion_control("available_congestion_control") == ["reno", "cubic"]


def test_installing_loads_bbr_and_changes_nothing_else():
    sshd = shown("ssh", "InvocationID")
    sh(f"apt-get install --yes {PACKAGE}")
    assert "bbr" in congestion_control("available_congestion_control")
    assert congestion_control("congestion_control") == ["cubic"]
    assert shown("ssh", "InvocationID") == sshd
    assert sh("systemctl list-units --all --no-legend 'nagle*'") == ""


def test_an_ordinary_user_gets_bbr_at_once():
    assert sh(FORCE_BBR, "user") == "b'bbr'"
    assert "modprobe" not in sh("nagle check -p lossy", "user")


def test_without_the_module_the_user_is_told_the_remedy():
    sh("rmmod tcp_bbr")
    assert "modprobe tcp_bbr" in attempt(FORCE_BBR, "user").stdout
    assert "modprobe tcp_bbr" in sh("nagle check -p lossy", "user")


def test_the_manual_is_there():
    assert "libnagle" in sh("man nagle.conf", "user")


def test_the_unit_can_be_enabled_for_the_next_boot():
    sh("systemctl enable nagle@ssh")
    assert shown("nagle@ssh", "UnitFileState") == "enabled"
