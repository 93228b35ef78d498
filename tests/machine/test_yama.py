"""An ordinary user under Yama's scope 1, as on Ubuntu, where a process may reach only its descendants."""
import json

import network
import pytest
from machine import attempt, sh, timed

COPY = "rclone --config= copy --ignore-times /srv/data :webdav: --webdav-url http://backup:8080"
ARRIVED = "cmp /srv/data /home/user/served/data; rm /home/user/served/data"


@pytest.fixture(scope="module", autouse=True)
def scope_1(far_end):
    sh("mkdir served", "user")
    network.serve("webdav", 8080, "rclone --config= serve webdav --addr :8080 /home/user/served", "user")
    sh("sysctl kernel.yama.ptrace_scope=1")
    yield
    sh("sysctl kernel.yama.ptrace_scope=0; systemctl stop far-webdav")


def test_nagle_cures_rclone(lossy):
    plain = timed(f"{COPY}; {ARRIVED}", "user")
    cured = timed(f"nagle --json summary {COPY}; {ARRIVED}", "user")
    print(f"rclone: {plain:.1f} s plain, {cured:.1f} s under nagle")
    assert cured < plain / 2
    changes = json.loads(sh("cat summary", "user"))["changes"]
    assert ("congestion", "bbr") in [(change["key"], change["value"]) for change in changes]


def test_a_running_job_can_be_changed_from_another_shell(lossy):
    seconds = timed(f"nagle -p upload=1Mbit {COPY} & sleep 5; nagle attach -p upload=none $!; wait $!", "user")
    sh(ARRIVED)
    assert 7 < seconds < 20  # at the first rate it would take 50


def test_attach_names_yama_where_it_cannot_reach(lossy):
    result = attempt(f"{COPY} & trap 'kill $!' EXIT; sleep 4; nagle attach -p lossy $!", "user")
    assert result.returncode == 1
    assert "ptrace_scope" in result.stdout and "sudo" in result.stdout
