import network
import pytest
from machine import sh


@pytest.fixture(scope="session")
def far_end():
    """The path, an sshd beyond it that lets root and the ordinary user in, and 6 MiB to send in /srv/data."""
    network.build()
    for user in ("root", "user"):
        sh("""
            mkdir -p .ssh
            ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519
            cp .ssh/id_ed25519.pub .ssh/authorized_keys
            printf '%s\\n' 'StrictHostKeyChecking no' 'LogLevel error' 'KexAlgorithms curve25519-sha256' >.ssh/config
            """, user)
    sh("head -c 6M /dev/urandom >/srv/data")
    network.serve("sshd", 22, "/usr/sbin/sshd -D -o PidFile=none")


@pytest.fixture
def lossy(far_end):
    network.shape(network.LOSSY)


def pytest_runtest_logreport(report):
    """The whole run takes long, so a failure is shown at once."""
    if report.failed:
        print(f"\n{report.longreprtext}")
