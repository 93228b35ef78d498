"""The end of the second boot: the package is purged while its unit runs."""
from pathlib import Path

from machine import eventually, sh, shown
from test_unit import follows_sshd


def test_purging_leaves_nothing_but_the_users_own_config():
    sh("mkdir -p /etc/nagle.conf.d; echo 'profile = auto' >/etc/nagle.conf.d/mine.conf")
    sh("systemctl enable --now nagle@ssh")
    assert eventually(follows_sshd)
    sshd = shown("ssh", "InvocationID")
    files = [Path(name) for name in sh("dpkg --listfiles libnagle").splitlines() if not Path(name).is_dir()]

    sh("apt-get purge --yes libnagle")

    assert [file for file in files if file.exists() or file.is_symlink()] == []
    assert sh("find / /run /dev/shm -xdev -iname '*nagle*'").split() == ["/etc/nagle.conf.d"]
    assert Path("/etc/nagle.conf.d/mine.conf").exists()
    assert not {"nagle", "ceiling-guard"} & set(sh("ps -eo comm").split())
    assert sh("systemctl list-units --all --no-legend 'nagle*'") == ""
    assert "nagle" not in sh("ldconfig --print-cache")
    assert len(Path("/proc/sysvipc/shm").read_text().splitlines()) == 1
    assert shown("ssh", "InvocationID") == sshd
