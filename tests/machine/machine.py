"""What the tests inside the machine share: shells, the documented recipes, and what systemd and the kernel say."""
import re
import subprocess
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
PACKAGE = SOURCE / "build-machine/libnagle.deb"


def attempt(script, user="root"):
    """Runs a script as that user would type it, in the user's home. Its stderr comes with its stdout."""
    home = Path(f"~{user}").expanduser()
    return subprocess.run(["bash", "-e", "-o", "pipefail", "-c", script], user=user, group=user, extra_groups=[],
                          cwd=home, env={"HOME": home, "USER": user, "PATH": "/usr/sbin:/usr/bin"}, text=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=600)


def sh(script, user="root"):
    result = attempt(script, user)
    assert result.returncode == 0, f"{script}\n{result.stdout}"
    return result.stdout.strip()


def timed(script, user="root"):
    start = time.monotonic()
    sh(script, user)
    return time.monotonic() - start


def eventually(condition, seconds=15):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.5)
    return True


def recipe(heading, number=1):
    """A code block of docs/recipes.md."""
    section = (SOURCE / "docs/recipes.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^```\w*\n(.*?)^```", section, re.MULTILINE | re.DOTALL)[number - 1]


def shown(unit, name):
    return subprocess.check_output(["systemctl", "show", "--value", "--property", name, unit], text=True).strip()


def congestion_control(name):
    return Path(f"/proc/sys/net/ipv4/tcp_{name}").read_text().split()
