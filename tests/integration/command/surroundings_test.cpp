// A command runs under nagle wherever it runs alone: with another libc, another root, no /proc or little stack.
#include "transfer.hpp"

namespace nagle::test {
namespace {

using testing::HasSubstr;

/// What `transfer send` prints under -p tos=ef. It is too brief to be reached from outside.
const std::string kMarked = "nodelay=1 tos=184\n";

class MuslChild : public WithSink {
 protected:
  void SetUp() override {
    if (sh("command -v musl-gcc").status != 0) GTEST_SKIP() << "this needs musl-gcc";
    write("musl.c", R"c(
      #include <stdio.h>
      #include <unistd.h>
      int main(int count, char** words) {
        puts("musl");
        fflush(stdout);
        return count > 1 ? execvp(words[1], words + 1) : 0;
      })c");
    ASSERT_EQ(sh("musl-gcc -o musl musl.c").status, 0);
  }
};

TEST_F(MuslChild, RunsAndItsSiblingsAndChildrenGetTheLibrary) {
  write("bin/ssh", "#!/bin/sh\nsh -c './musl transfer send port 1' && transfer send port 1\n");
  const std::string expected = "musl\n" + kMarked + kMarked;
  for (const std::string way : {"nagle -p off,tos=ef ssh", "nagle run -- ssh", "nagle-ssh"}) {
    const Result result = with_sink("chmod +x bin/ssh; PATH=~/bin:$PATH NAGLE_POLICY=tos=ef " + way);
    EXPECT_EQ(result.out + result.err, expected) << way;
  }
}

TEST_F(MuslChild, RunsAsTheCommandItself) {
  const Result result = with_sink(R"(
    nagle -p off,tos=ef ./musl transfer send port 1; nagle run -p tos=ef -- ./musl transfer send port 1)");
  EXPECT_EQ(result.out, "musl\n" + kMarked + "musl\n" + kMarked) << result;
  EXPECT_THAT(result.err, HasSubstr("another libc"));
}

TEST_F(MuslChild, RunsUnderMeasure) {
  const Result result = sh("nagle measure --runs 2 --warmup 0 -p bulk -- sh -c './musl >>runs'");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_EQ(read("runs"), "musl\nmusl\nmusl\nmusl\n");
}

TEST_F(MuslChild, RunsFromAnInstalledTreeWhosePathLdPreloadCannotHold) {
  const Result result = with_sink("DESTDIR=$PWD cmake --install '" + build_path("") + R"(' --prefix '/my tools' >log
    'my tools/bin/nagle' run -p tos=ef -- sh -c './musl transfer send port 1')");
  EXPECT_EQ(result.out + result.err, "musl\n" + kMarked);
}

TEST_F(MuslChild, IsDrivenFromOutside) {
  write("marked.c", R"c(
    #include <arpa/inet.h>
    #include <stdlib.h>
    #include <unistd.h>
    int main(int count, char** words) {
      struct sockaddr_in peer = {AF_INET, htons(atoi(words[1])), {htonl(INADDR_LOOPBACK)}};
      int fd = socket(AF_INET, SOCK_STREAM, 0), tos = 0;
      socklen_t size = sizeof tos;
      if (connect(fd, (struct sockaddr*)&peer, sizeof peer) != 0) return 1;
      alarm(20);
      while (getsockopt(fd, IPPROTO_IP, IP_TOS, &tos, &size) == 0 && tos != 0xb8) usleep(10000);
    })c");
  const Result result = with_sink("musl-gcc -o marked marked.c && nagle -p tos=ef sh -c './marked $(cat port)'");
  EXPECT_EQ(result.status, 0) << result;
}

class Surroundings : public WithSink {
 protected:
  /// Runs the script with mounts of its own.
  [[nodiscard]] Result apart(const std::string& script) const {
    write("script", "set -e\n" + script);
    return with_sink("unshare -rm bash script");
  }

  void SetUp() override {
    if (sh("unshare -rm true").status != 0) GTEST_SKIP() << "this needs user namespaces";
  }
};

TEST_F(Surroundings, WithoutProcTheCommandGetsTheLibraryInSilence) {
  const Result result = apart(R"sh(
    ln -s "$(command -v nagle)" link; mount -t tmpfs none /proc
    nagle -p off,tos=ef sh -c 'sleep 0.1; transfer send port 1'
    ./link run -p tos=ef -- transfer send port 1)sh");
  EXPECT_EQ(result.out + result.err, kMarked + kMarked);
}

TEST_F(Surroundings, WithoutProcNoLibraryIsTakenFromBesideAScript) {
  const Result result = apart(R"sh(
    mkdir bin lib; cp "$LIBNAGLE" lib; mount -t tmpfs none /proc
    printf '#!%s sh\necho "<$LD_PRELOAD>"\n' "$(command -v nagle)" >bin/script; chmod +x bin/script; bin/script)sh");
  EXPECT_EQ(result.out + result.err, "<>\n");
}

TEST_F(Surroundings, WithoutProcTheCallerSeesTheCommandStop) {
  write("caller.py", R"(
import os, signal, subprocess
signal.alarm(20)
job = subprocess.Popen(["nagle", "sh", "-c", "kill -STOP $$; exit 7"], preexec_fn=os.setpgrp)
assert os.WIFSTOPPED(os.waitpid(job.pid, os.WUNTRACED)[1])
os.kill(job.pid, signal.SIGCONT)
print(job.wait())
)");
  const Result result = apart("mount -t tmpfs none /proc; /usr/bin/python3 caller.py");
  EXPECT_EQ(result.out + result.err, "7\n");
}

TEST_F(Surroundings, AProgramStartsInSilenceUnderARootWithoutTheLibrary) {
  write("jailer.py", R"(
import ctypes, os, subprocess
libc = ctypes.CDLL(None)
libc.popen.restype = ctypes.c_void_p
words = ["sh", "-c", "echo $LD_PRELOAD"]
os.chroot("root")
os.chdir("/")
subprocess.run(words)
os.waitpid(os.posix_spawn("/bin/sh", words, os.environ), 0)
for start in (lambda: os.execv("/bin/sh", words), lambda: os.execve("/bin/sh", words, os.environ),
              lambda: os.system(words[2]), lambda: libc.pclose(ctypes.c_void_p(libc.popen(words[2].encode(), b"w")))):
    if os.fork() == 0:
        start()
        os._exit(0)
    os.wait()
)");
  const Result result = apart(R"sh(
    mkdir -p root/bin; cp /bin/sh root/bin; cp --parents $(LD_PRELOAD=libm.so.6 ldd /bin/sh | grep -o '/[^ ]*') root
    nagle chroot root /bin/sh -c 'echo inside'
    LD_PRELOAD=libm.so.6 nagle /usr/bin/python3 jailer.py | uniq -c | xargs)sh");
  EXPECT_EQ(result.out + result.err, "inside\n6 :libm.so.6\n");
}

TEST_F(Surroundings, AProgramKeepsTheLibraryUnderARootThatHasIt) {
  const Result result = apart(R"(
    mkdir root; mount --rbind / root; nagle -p off,tos=ef chroot root transfer send ~/port 1)");
  EXPECT_EQ(result.out + result.err, kMarked);
}

class SmallStack : public testing::Test, public Scratch {};

TEST_F(SmallStack, IsEnoughForEachWayToRunACommand) {
  write(".config/nagle/nagle.conf", "[match host=localhost]\nmss = 1400\n");
  const Result result = sh(R"(
    set -e; ulimit -s 64
    for way in '' '-v --json summary' 'run --' 'run --stats --'; do
      nagle $way sh -ec ': | hold_connection; sleep 0.2 | env -u LD_PRELOAD hold_connection'
    done)");
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.err, HasSubstr("round trip"));
}

}  // namespace
}  // namespace nagle::test
