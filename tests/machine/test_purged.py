"""The third boot: the machine is as it was before the package."""
from machine import congestion_control, sh, shown


def test_bbr_is_no_longer_loaded():
    assert congestion_control("available_congestion_control") == ["reno", "cubic"]


def test_sshd_runs_and_systemd_misses_nothing():
    assert shown("ssh", "ActiveState") == "active"
    assert "nagle" not in sh("systemctl list-units --all; journalctl --boot")
