"""One run of matrix.py, inside its lab. Prints the command's seconds, or `cut` if it ran out of time.

usage: matrix_run.py SECONDS INPUT TUNNEL COMMAND...

TUNNEL is empty, or an ssh command that prints a line once it has logged in and stays while COMMAND runs. Its login is
not timed. The file INPUT goes to the tunnel if there is one, and else to COMMAND.
"""
import shlex
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack


def main(limit: str, input_file: str, tunnel: str, *command: str) -> None:
    with ExitStack() as stack:
        source = stack.enter_context(open(input_file, "rb"))
        if tunnel:
            ssh = stack.enter_context(subprocess.Popen(shlex.split(tunnel), stdin=source, stdout=subprocess.PIPE))
            stack.callback(ssh.kill)
            if not (ssh.stdout and ssh.stdout.readline()):
                sys.exit("the tunnel did not log in")
            if input_file == "/dev/zero":
                time.sleep(0.3)  # for the upload to fill the queues
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL if tunnel else source, stdout=subprocess.DEVNULL)
        # A wait with a timeout would poll, and so end late.
        timer = threading.Timer(float(limit), process.kill)
        timer.start()
        status = process.wait()
        elapsed = time.perf_counter() - start
        timer.cancel()
    if status not in (0, -signal.SIGKILL):
        sys.exit(f"{command[0]} ended with {status}")
    print(elapsed if status == 0 else "cut")


if __name__ == "__main__":
    main(*sys.argv[1:])
