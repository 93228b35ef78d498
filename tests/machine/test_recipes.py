"""The recipes of docs/recipes.md that need a running systemd."""
from pathlib import Path

from machine import eventually, recipe, sh, shown, timed
from test_unit import RESTORE

UNITS = Path("/etc/systemd/system")


def test_the_timer_makes_a_backup_with_bbr(lossy):
    sh("systemctl disable --now nagle@ssh; borg init --encryption=none ssh://backup/./repo")
    (UNITS / "backup.service").write_text(recipe("A borg timer", 1))
    (UNITS / "backup.timer").write_text(recipe("A borg timer", 2))
    # A persistent timer makes up for a day that it has missed.
    sh("touch --date='2 days ago' /var/lib/systemd/timers/stamp-backup.timer; systemctl enable --now backup.timer")
    try:
        assert eventually(lambda: " bbr " in sh("ss -Htni dport = :22"), 60)
        assert eventually(lambda: shown("backup", "ActiveState") != "activating", 60)
        assert shown("backup", "Result") == "success", sh("journalctl --unit backup")
    finally:
        sh(f"systemctl disable --now backup.timer; rm {UNITS}/backup.*")
    sh("""
        export BORG_UNKNOWN_UNENCRYPTED_REPO_ACCESS_IS_OK=yes BORG_RELOCATED_REPO_ACCESS_IS_OK=yes
        borg extract --stdout "repo::$(borg list --short repo)" srv/data | cmp /srv/data""")


def test_the_library_in_a_service_cures_a_restore(lossy):
    plain = timed(RESTORE)
    (UNITS / "ssh.service.d").mkdir()
    (UNITS / "ssh.service.d/nagle.conf").write_text(recipe("A systemd service"))
    try:
        sh("systemctl daemon-reload; systemctl restart ssh")
        cured = timed(RESTORE)
    finally:
        sh(f"rm -r {UNITS}/ssh.service.d; systemctl daemon-reload; systemctl restart ssh")
    print(f"a restore: {plain:.1f} s plain, {cured:.1f} s with the library in sshd")
    assert cured < plain / 2
