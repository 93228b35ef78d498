"""nagle@ssh under a running systemd."""
import re
import socket
import time
from pathlib import Path

import pytest
from machine import PACKAGE, eventually, recipe, sh, shown, timed

PROBE = Path("/etc/nagle.conf.d/probe.conf")
RESTORE = "rm -f restored; ip netns exec far rsync near:/srv/data restored; cmp /srv/data restored"
EVENTS = {"restart": "systemctl restart ssh", "reload": "systemctl reload ssh",
          "stop": "systemctl stop ssh; systemctl start ssh",
          "crash": "systemctl kill --kill-whom=main --signal=KILL ssh"}


def follows_sshd():
    follower = Path("/proc", shown("nagle@ssh", "MainPID"), "cmdline")
    return follower.exists() and follower.read_text().endswith(f"--follow\0{shown('ssh', 'MainPID')}\0")


def reaches_a_new_connection():
    """auto changes nothing on loopback, so the probe's marking shows that the unit has reached sshd's socket."""
    with socket.create_connection(("127.0.0.1", 22)) as client:
        server = f"ss -Htn --tos sport = :22 dport = :{client.getsockname()[1]}"
        return eventually(lambda: "tos:0x28" in sh(server))


def assert_rests():
    """Nothing is logged, so nothing starts, in the time of many restarts."""
    time.sleep(5)
    before = sh("journalctl --unit nagle@ssh")
    time.sleep(30)
    assert sh("journalctl --unit nagle@ssh") == before
    assert shown("nagle@ssh", "ActiveState") == "inactive"
    assert shown("ssh", "ActiveState") != "active"


@pytest.fixture(autouse=True)
def tidy_up():
    """The unit stays enabled, since each reload of systemd takes long under emulation."""
    yield
    PROBE.unlink(missing_ok=True)
    sh("systemctl stop ssh.socket; systemctl reset-failed; systemctl start ssh; systemctl stop nagle@ssh")


@pytest.fixture
def following():
    PROBE.parent.mkdir(exist_ok=True)
    PROBE.write_text("tos = 0x28\n")
    sh("systemctl restart nagle@ssh")
    assert eventually(follows_sshd)


@pytest.fixture
def session():
    """A connection whose process outlives the server."""
    with socket.create_connection(("127.0.0.1", 22)) as client:
        assert client.recv(4) == b"SSH-"
        time.sleep(1)
        yield


def test_it_cures_a_restore_without_restarting_sshd(lossy):
    sshd = shown("ssh", "InvocationID")
    sh("systemctl disable --now nagle@ssh")
    plain = timed(RESTORE)
    sh(recipe("A restore"))
    cured = timed(RESTORE)
    print(f"a restore: {plain:.1f} s plain, {cured:.1f} s under nagle@ssh")
    assert cured < plain / 2
    assert shown("ssh", "InvocationID") == sshd


def test_its_sandbox_lets_it_reach_an_ordinary_users_session_and_change_pace(lossy):
    sh("systemctl start nagle@ssh")
    assert eventually(follows_sshd)
    assert "after   auto,upload=4Mbit" in sh(f"nagle attach -p upload=4Mbit {shown('ssh', 'MainPID')}")
    seconds = timed("ip netns exec far runuser -u user -- ssh near head -c 4M /srv/data | cmp -n 4M /srv/data")
    assert 8 < seconds < 12
    assert not re.search("cannot|not permitted", sh("journalctl --unit nagle@ssh --boot"), re.IGNORECASE)


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("is_busy", [False, True], ids=["idle", "busy"])
def test_it_follows_sshd_through(following, request, event, is_busy):
    if is_busy:
        request.getfixturevalue("session")
    sh(EVENTS[event])
    time.sleep(2)
    assert eventually(follows_sshd)
    assert reaches_a_new_connection()


def test_it_rests_while_sshd_is_stopped(following):
    sh("systemctl stop ssh")
    assert_rests()


def test_it_rests_after_a_crash_that_sshd_stays_down_from(following):
    sh("""
        echo NoSuchOption yes >/etc/ssh/sshd_config.d/broken.conf
        systemctl kill --kill-whom=main --signal=KILL ssh""")
    try:
        assert_rests()
    finally:
        sh("rm /etc/ssh/sshd_config.d/broken.conf; systemctl reset-failed ssh; systemctl start ssh")
    assert eventually(follows_sshd)


def test_it_follows_a_new_sshd_while_a_session_of_a_dead_one_lasts(following, session):
    sh("systemctl kill --kill-whom=main --signal=TERM ssh")
    assert eventually(lambda: shown("ssh", "ActiveState") == "inactive")
    sh("systemctl start ssh")
    assert eventually(follows_sshd)
    assert reaches_a_new_connection()


def test_it_can_be_started_while_sshd_waits_for_its_socket():
    sh("systemctl stop ssh; systemctl start ssh.socket; systemctl start nagle@ssh")
    assert_rests()
    assert "ssh.service has no main process" in sh("journalctl --unit nagle@ssh --lines 3")
    with socket.create_connection(("127.0.0.1", 22)):
        assert eventually(follows_sshd)


def test_it_comes_back_after_its_own_crash_and_leaves_sshd_alone(following):
    sshd = shown("ssh", "InvocationID")
    sh("systemctl kill --kill-whom=main --signal=KILL nagle@ssh")
    time.sleep(1)
    assert eventually(follows_sshd)
    assert reaches_a_new_connection()
    assert shown("ssh", "InvocationID") == sshd


def test_a_bad_policy_fails_once_and_names_its_line(following):
    PROBE.write_text("tos = purple\n")
    sh("systemctl restart nagle@ssh")
    time.sleep(15)
    assert (shown("nagle@ssh", "ActiveState"), shown("nagle@ssh", "NRestarts")) == ("failed", "0")
    assert f"{PROBE}:1" in sh("journalctl --unit nagle@ssh")


def test_an_upgrade_restarts_it(following):
    before = shown("nagle@ssh", "InvocationID")
    sh(f"dpkg --install {PACKAGE}")
    assert eventually(follows_sshd)
    assert shown("nagle@ssh", "InvocationID") != before
