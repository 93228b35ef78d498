"""Real programs that copy incompressible data across a lab, and the check of what they delivered."""
import hashlib
import os
import pwd
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lab import SSH, Failure, execute, in_lab, new_folder, shell

MIB = 1 << 20
SSHD = "/usr/sbin/sshd -D -f /run/nagle-lab/sshd_config -p 2222 -o IPQoS=cs1"
# Under Yama only an ancestor may follow, so the shell that starts sshd becomes `nagle attach`.
FOLLOWED_SSHD = f"{SSHD} & exec nagle attach --follow $! >/dev/null"
RSH = [*SSH, "-p", "2222"]
GIT = "git -C source -c core.compression=0 -c init.defaultBranch=main -c user.name=lab -c user.email=lab@example.org"


@dataclass(frozen=True)
class Transfer:
    """It brings ./source to ./copy, and may read ./source/data from its input."""
    command: list[str]
    far: str = SSHD
    before: str = "true"
    after: str = "true"  # unpacks a backup into ./copy


def transfer_of(job: str, folder: Path) -> Transfer:
    archive = f"ssh://lab{folder}/repository::backup"
    borg_init = "borg init --encryption=none repository"
    return {
        "ssh": Transfer([*RSH, "lab", f"cat >{shlex.quote(f'{folder}/copy/data')}"]),
        "rsync": Transfer(["rsync", "-a", "source/", f"lab:{folder}/copy"]),
        "borg": Transfer(["borg", "create", archive, "source"], before=borg_init,
                         after="cd copy && borg extract --strip-components 1 ../repository::backup"),
        "rclone-webdav": Transfer(["rclone", "-q", "copy", "--webdav-url", "http://lab:8080", "source", ":webdav:"],
                                  "exec rclone -q serve webdav --addr :8080 copy"),
        "rclone-sftp": Transfer(["rclone", "-q", "copy", "--sftp-host", "lab", "--sftp-port", "2222", "--sftp-user",
                                 pwd.getpwuid(os.geteuid()).pw_name, "--sftp-disable-hashcheck", "--sftp-key-file",
                                 "/run/nagle-lab/home/.ssh/id_ed25519", "source", f":sftp:{folder}/copy"]),
        "restic": Transfer(["restic", "-q", "-r", "rest:http://lab:8080/", "backup", "source"],
                           "exec rclone -q serve restic --addr :8080 repository", "restic -q -r repository init",
                           "restic -q -r repository dump latest /source/data >copy/data"),
        "borg-extract": Transfer(["env", "-C", "copy", "borg", "extract", archive],
                                 before=f"{borg_init} && cd source && borg create ../repository::backup data"),
        "rsync-pull": Transfer(["rsync", "-a", f"lab:{folder}/source/", "copy"]),
        "git-clone": Transfer(["git", "clone", "-q", f"lab:{folder}/source", "copy"],
                              before=f"{GIT} init -q && {GIT} add data && {GIT} commit -qm data && {GIT} repack -qad"),
    }[job]


def environment(folder: Path) -> list[str]:
    """The words that go before every command of a transfer."""
    return ["env", f"HOME={folder}", "RESTIC_PASSWORD=benchmark", "BORG_UNKNOWN_UNENCRYPTED_REPO_ACCESS_IS_OK=yes",
            "BORG_RELOCATED_REPO_ACCESS_IS_OK=yes",
            *(f"{name}={shlex.join(RSH)}" for name in ("RSYNC_RSH", "BORG_RSH", "GIT_SSH_COMMAND"))]


def prepare(job: str, folder: Path, size: int, file_size: int = 0) -> Transfer:
    """Makes `size` bytes of data, in one file or in many."""
    (folder / "source").mkdir()
    (folder / "copy").mkdir()
    for number in range(size // (file_size or size)):
        (folder / "source" / f"data{number or ''}").write_bytes(os.urandom(file_size or size))
    transfer = transfer_of(job, folder)
    execute([*environment(folder), *shell(transfer.before)], folder)
    return transfer


def checksums(folder: Path) -> dict[str, bytes]:
    return {file.name: hashlib.sha256(file.read_bytes()).digest() for file in folder.iterdir() if file.is_file()}


def check(transfer: Transfer, folder: Path) -> None:
    execute([*environment(folder), *shell(transfer.after)], folder)
    if checksums(folder / "source") != checksums(folder / "copy"):
        raise Failure(f"{shlex.join(transfer.command)} delivered data with another checksum")


def timed(job: str, link: str, mebibytes: int, launcher: Sequence[str] = (), is_followed: bool = False) -> float:
    """Runs a job in a lab of its own and checks the copy. Returns its seconds, with the login."""
    with new_folder() as folder:
        transfer = prepare(job, folder, mebibytes * MIB)
        far = shlex.join([*environment(folder), "sh", "-c", FOLLOWED_SSHD if is_followed else transfer.far])
        stopwatch = shell('TIMEFORMAT=%R; { time "$@" <source/data 2>&3; } 3>&2 2>seconds')
        output = in_lab(link, [*environment(folder), *stopwatch, *launcher, *transfer.command], folder, f"exec {far}")
        if output.was_late:
            print(f"The emulator was late for {job} on {link}.", file=sys.stderr)
        check(transfer, folder)
        return float((folder / "seconds").read_text())
