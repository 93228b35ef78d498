"""The second boot: what the first one set up is still in force."""
from machine import congestion_control, eventually, sh
from test_install import FORCE_BBR
from test_unit import follows_sshd


def test_an_ordinary_user_gets_bbr_after_a_reboot():
    assert sh(FORCE_BBR, "user") == "b'bbr'"
    assert congestion_control("congestion_control") == ["cubic"]


def test_an_enabled_unit_starts_with_sshd():
    assert eventually(follows_sshd)


def test_an_ordinary_user_sees_a_connection_before_anybody_has_loaded_tcp_diag():
    sh("systemctl stop nagle@ssh; modprobe --remove tcp_diag")
    assert ":22" in sh("exec 3<>/dev/tcp/127.0.0.1/22; nagle status $$", "user")
