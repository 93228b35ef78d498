// The command of `nagle CMD` and its caller must see what they would see without nagle. run_test.cpp has more of this.
#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

class JobControl : public testing::Test, public Scratch {
 protected:
  /// Runs Python in which `job` is nagle, in a group of its own, over a command that counts each signal it gets.
  [[nodiscard]] Result with_job(const std::string& python) const {
    write("counter.py", R"(
import os, signal
wanted = {signal.SIGINT, signal.SIGHUP, signal.SIGPIPE, signal.SIGRTMIN, signal.SIGRTMAX}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(os.getpid(), flush=True)
while (number := signal.sigwaitinfo(wanted).si_signo) != signal.SIGRTMAX:
    print(signal.Signals(number).name, flush=True)
)");
    write("caller.py", R"(
import os, signal, subprocess, time
from signal import *
alarm(30)
job = subprocess.Popen(["nagle", "python3", "counter.py"], stdout=subprocess.PIPE, text=True,
                       preexec_fn=os.setpgrp)
command = int(job.stdout.readline())
def state(pid):
    return open(f"/proc/{pid}/stat").read().rsplit(") ")[-1].split()[0]
def finish():
    os.kill(job.pid, SIGRTMAX)
    print(*job.stdout.read().split(), job.wait())
)" + python);
    return sh("python3 caller.py");
  }

  /// Types into an interactive shell on a terminal. `typist` is a script that writes the keys, and may `await FILE`.
  [[nodiscard]] Result typed(const std::string& typist) const {
    return sh(R"(await() { for _ in {1..400}; do [[ -e $1 ]] && break; sleep 0.05; done; }
      { )" + typist +
              R"(; echo exit; } | timeout 60 script -qec 'env --default-signal bash --norc -i' typescript)");
  }
};

TEST_F(JobControl, ASignalToNaglesPidArrivesOnce) {
  const Result result = with_job(R"(
for number in (SIGINT, SIGHUP, SIGPIPE, SIGRTMIN):
    os.kill(job.pid, number)
    print(job.stdout.readline().strip(), end=" ")
finish())");
  EXPECT_EQ(result.out, "SIGINT SIGHUP SIGPIPE SIGRTMIN 0\n") << result;
}

TEST_F(JobControl, ASignalToTheGroupArrivesOnce) {
  // Real-time signals queue, so a second copy could not merge with the first.
  const Result result = with_job("time.sleep(0.2); os.killpg(job.pid, SIGRTMIN); finish()");
  EXPECT_EQ(result.out, "SIGRTMIN 0\n") << result;
}

TEST_F(JobControl, ASignalToEveryProcessThatLooksLikeNagleArrives) {
  const Result result = with_job(R"(
time.sleep(0.5)
for pid in [*map(int, open(f"/proc/{job.pid}/task/{job.pid}/children").read().split()), job.pid]:
    if "nagle" in os.readlink(f"/proc/{pid}/exe") + open(f"/proc/{pid}/comm").read() + \
            open(f"/proc/{pid}/cmdline").read() and pid != command:
        os.kill(pid, SIGRTMIN)
finish())");
  EXPECT_EQ(result.out, "SIGRTMIN 0\n") << result;
}

TEST_F(JobControl, ASignalToTheWitnessDoesNotCancelALaterOne) {
  const Result result = with_job(R"(
time.sleep(0.2)
[witness] = set(map(int, open(f"/proc/{job.pid}/task/{job.pid}/children").read().split())) - {command}
os.kill(witness, SIGRTMIN)
while "ShdPnd:\t0000000000000000" not in open(f"/proc/{witness}/status").read():
    time.sleep(0.05)
os.kill(job.pid, SIGRTMIN)
finish())");
  EXPECT_EQ(result.out, "SIGRTMIN 0\n") << result;
}

TEST_F(JobControl, ASummaryThatNobodyReadsDoesNotBlockSignals) {
  write("caller.py", R"(
import fcntl, os, subprocess
unread, full = os.pipe()
os.write(full, bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
job = subprocess.Popen(["nagle", "-v", "true"], stderr=full)
for _ in range(40):
    try:
        exit(print(job.wait(0.5)))
    except subprocess.TimeoutExpired:
        job.terminate()
job.kill()
)");
  EXPECT_EQ(sh("python3 caller.py").out, "-15\n");
}

TEST_F(JobControl, TheCallerSeesTheCommandStopAndGoOn) {
  const Result result = with_job(R"(
for stop, go in ((lambda: os.kill(job.pid, SIGTSTP), lambda: os.kill(job.pid, SIGCONT)),
                 (lambda: os.killpg(job.pid, SIGTTOU), lambda: os.killpg(job.pid, SIGCONT)),
                 (lambda: os.killpg(job.pid, SIGSTOP), lambda: os.kill(job.pid, SIGCONT)),
                 (lambda: os.kill(command, SIGSTOP), lambda: os.kill(command, SIGCONT))):
    time.sleep(0.3)  # the last SIGCONT may still be on its way to the command
    stop()
    print(Signals(os.WSTOPSIG(os.waitpid(job.pid, os.WUNTRACED)[1])).name, end=" ")
    while state(command) != "T":
        pass
    go()
    assert os.WIFCONTINUED(os.waitpid(job.pid, os.WCONTINUED)[1])
    os.kill(job.pid, SIGHUP)
    assert job.stdout.readline() == "SIGHUP\n"
finish())");
  EXPECT_EQ(result.out, "SIGTSTP SIGTTOU SIGSTOP SIGSTOP 0\n") << result;
}

TEST_F(JobControl, CtrlZAndFgWorkInAShell) {
  write("job", "touch ready; read -r line; echo $line >got; exit 7\n");
  const Result result = typed(R"(
    echo 'nagle sh job'; await ready; printf '\032'; sleep 0.3
    echo 'echo $? >stopped; fg; echo $? >status'; await stopped; sleep 0.3; echo typed; await status)");
  EXPECT_EQ(sh("cat stopped got status").out, "148\ntyped\n7\n") << result;
}

TEST_F(JobControl, ABackgroundJobStopsForTheTerminalButNotForTheSummary) {
  const Result result = typed(R"(
    echo 'stty tostop; nagle true & wait $!; echo $? >quiet'; await quiet
    echo 'nagle echo text & wait $!; echo $? >stopped; fg; echo $? >status'; await status)");
  EXPECT_EQ(sh("cat quiet stopped status").out, "0\n150\n0\n") << result;
}

TEST_F(JobControl, ACommandThatMakesItsOwnGroupStillReadsTheTerminal) {
  write("job", "touch ready; read -r line; echo $line >got\n");
  const Result result = typed("echo 'nagle timeout 15 sh job; echo $? >status'; await ready; echo typed; await status");
  EXPECT_EQ(sh("cat got status").out, "typed\n0\n") << result;
}

TEST_F(JobControl, ALockThatTheCallerTookBeforeExecutingNagleHolds) {
  write("caller.py", R"(
import fcntl, os
os.set_inheritable(lock := os.open("lock", os.O_RDWR | os.O_CREAT), True)
fcntl.lockf(lock, fcntl.LOCK_EX)
os.execlp("nagle", "nagle", "python3", "-c",
          'import fcntl, time; time.sleep(0.3); fcntl.lockf(open("lock", "w"), fcntl.LOCK_EX | fcntl.LOCK_NB)')
)");
  EXPECT_THAT(sh("python3 caller.py").err, testing::HasSubstr("BlockingIOError"));
}

TEST_F(JobControl, AStderrThatIsAConnectionEndsWhenTheCommandClosesIt) {
  write("caller.py", R"(
import socket, subprocess
listener = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(listener.getsockname(), timeout=20)
job = subprocess.Popen(["nagle", "--json", "out", "sh", "-c", "exec 2>&-; cat"], stdin=subprocess.PIPE,
                       stderr=listener.accept()[0])
print(client.recv(1))
job.communicate()
)");
  EXPECT_EQ(sh("python3 caller.py").out, "b''\n");
}

TEST_F(JobControl, KillingNagleLeavesTheCommandToItsEnd) {
  const Result result = with_job(R"(
time.sleep(0.2)
helpers = set(map(int, open(f"/proc/{job.pid}/task/{job.pid}/children").read().split())) - {command}
job.kill()
job.wait()
os.kill(command, SIGHUP)
os.kill(command, SIGRTMAX)
print(job.stdout.read().strip())
for pid in helpers:
    try:
        while state(pid) != "Z":
            pass
    except OSError:
        pass)");
  EXPECT_EQ(result.out, "SIGHUP\n") << result;
  EXPECT_EQ(result.status, 0) << result;
}

TEST_F(JobControl, ADaemonIsNeitherAwaitedNorEnded) {
  const Result result = sh(R"(
    nagle -v sh -c 'sleep 100 & echo $! >pid' 2>errors; grep -c '^State:.[SR]' /proc/$(<pid)/status; kill $(<pid))");
  EXPECT_EQ(result.out, "1\n") << result;
}

TEST_F(JobControl, AnOrphanGetsTheParentThatItWouldGetWithoutNagle) {
  write("orphan.py", R"(
import os
parent = os.getpid()
if os.fork() == 0:
    while os.getppid() == parent:
        pass
    print(os.getppid())
)");
  const Result result = sh("nagle sh -c 'python3 orphan.py | cat'");
  EXPECT_EQ(result.out, sh("python3 orphan.py | cat").out) << result;
}

TEST_F(JobControl, AnOrphanIsFoundAfterManyOtherProcessesAndAStrangerIsLeftAlone) {
  const Result result = sh(R"(
    { until [[ -e started ]]; do sleep 0.01; done; sleep 1.5 | hold_connection >stranger; } &
    nagle -p tos=ef env -u LD_PRELOAD bash -c 'touch started; for _ in {1..300}; do (:); done
      (sleep 1.5 | hold_connection >orphan &); until grep -qs found orphan; do sleep 0.05; done'
    wait)");
  EXPECT_THAT(read("orphan"), testing::HasSubstr("tos=184 ")) << result;
  EXPECT_THAT(read("stranger"), testing::HasSubstr("tos=8 ")) << result;
}

TEST_F(JobControl, TheOtherEndOfAPipeSeesTheCommandCloseIt) {
  const Result result = sh(R"(
    nagle sh -c 'exec >&- 2>&- 5>&-; for n in $(seq 200); do test -e seen && exit 0; sleep 0.05; done; exit 1' 2>&1 5>&1 |
      { cat; touch seen; }
    echo "${PIPESTATUS[0]}")");
  EXPECT_EQ(result.out, "0\n") << result;
}

TEST_F(JobControl, TheCommandHasItsCallersDescriptorsAndNoOthers) {
  const Result result =
      sh("ls /proc/self/fd <&- 7</dev/zero >alone; nagle -v --json out ls /proc/self/fd <&- 7</dev/zero");
  EXPECT_EQ(result.out, read("alone")) << result;
}

TEST_F(JobControl, EveryWordFromTheCommandOnIsTheCommands) {
  write("bin/status", "#!/bin/sh\necho program\n");
  const Result result = sh(R"(chmod +x bin/status; PATH=$PWD/bin:$PATH
    nagle -qp bulk printf '%s ' -p --help -- '[a,b]' ++ run; nagle -- status; nagle status $$)");
  EXPECT_EQ(result.out, "-p --help -- [a,b] ++ run program\nNo TCP connections.\n") << result;
}

}  // namespace
}  // namespace nagle::test
