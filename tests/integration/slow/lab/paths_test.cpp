// `auto`'s choice of congestion control and its pacing ceiling, with the kernel's own TCP.
#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

/// Loses nothing of its own, and queues a tenth of a round trip.
constexpr const char* kShortQueue = "rate=20Mbit,rtt=60ms,queue=10";

class Paths : public testing::Test {
 protected:
  void SetUp() override {
    if (scratch_.sh("grep -qw bbr /proc/sys/net/ipv4/tcp_available_congestion_control").status != 0)
      GTEST_SKIP() << "bbr is not loaded: sudo modprobe tcp_bbr";
  }

  /// What a script prints at the near end, with `uploads serve` at the far one.
  std::string in_lab(const std::string& link, const std::string& script) {
    scratch_.write("script", script);
    const Result result = scratch_.sh("timeout 120 nagle lab --link " + link + " --far 'uploads serve' -- bash script");
    EXPECT_EQ(result.status, 0) << result;
    return result.out;
  }

  /// In Python. `upload(peer, until)` sends until that holds, and says whether it did.
  void write_client(const std::string& program) {
    scratch_.write("client.py", R"py(
import ctypes, os, socket, struct, sys, time
def connect():
    peer = socket.create_connection(("lab", 9000))
    peer.sendall(struct.pack("QQ", 1 << 50, 0))
    return peer
def algorithm(peer): return peer.getsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, 16).rstrip(b"\0").decode()
def has_ceiling(peer): return peer.getsockopt(socket.SOL_SOCKET, 47) != -1
def upload(peer, until, seconds=30):
    end = time.monotonic() + seconds
    while time.monotonic() < end and not until(peer): peer.sendall(bytes(16384))
    return until(peer)
)py" + program);
  }

  std::string printed_by(const std::string& link, const std::string& program) {
    write_client(program);
    return in_lab(link, "nagle run -p auto -- python3 client.py");
  }

  Scratch scratch_;
};

TEST_F(Paths, SlightLossIsCuredUnderEitherOwnerAlsoOnARadio) {
  for (const std::string launcher : {"nagle run -p auto --", "nagle -q env -u LD_PRELOAD"}) {
    EXPECT_THAT(in_lab("rate=30Mbit,rtt=45ms,queue=150,loss=0.3%,pause=5ms,fade=30%", launcher + R"sh( uploads long 60 &
      for _ in {1..200}; do sleep 0.1; ss -Hti state established | grep -o ' bbr ' && break; done)sh"),
                HasSubstr("bbr"))
        << launcher;
  }
}

TEST_F(Paths, ANeighbourOnAShortQueueOrBehindAPolicerKeepsFarMoreThanBbrLeavesIt) {
  for (const std::string link :
       {"rate=30Mbit,rtt=30ms,queue=12", "rate=10Mbit,rtt=20ms,queue=5", "rate=200Mbit,rtt=40ms,police=30Mbit"}) {
    const auto neighbour_beside = [&](const std::string& policy) {
      return std::stod(in_lab(
          link, "uploads neighbour 60 & sleep 1; nagle run -p " + policy + " -- uploads long 12 | cut -d ' ' -f 2"));
    };
    EXPECT_GT(neighbour_beside("auto"), 1.5 * neighbour_beside("lossy")) << link;
  }
}

TEST_F(Paths, APathOfAFewPacketsIsLeftToTheProgramsAlgorithm) {
  EXPECT_EQ(printed_by("rate=700kbit,rtt=7ms,queue=5", R"py(
print(upload(connect(), lambda peer: algorithm(peer) == "bbr", 6)))py"),
            "False\n");
}

TEST_F(Paths, ANewConnectionStartsWithWhatAnEarlierOneHasLearnt) {
  EXPECT_EQ(printed_by("lossy", R"py(
first = connect()
upload(first, lambda peer: False, 2)
first.close()
second = connect()
second.sendall(bytes(8192))
print(algorithm(second)))py"),
            "bbr\n");
}

TEST_F(Paths, TheWindowSurvivesAPause) {
  EXPECT_EQ(printed_by("rate=100Mbit,rtt=80ms,queue=2000", R"py(
peer = connect()
for _ in range(8): peer.sendall(bytes(65536))
time.sleep(2.5)
peer.sendall(bytes(65536))
window = struct.unpack_from("I", peer.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 104), 80)[0]
print(window >= 40 or window))py"),
            "True\n");
}

TEST_F(Paths, NoCeilingIsLeftOnASocketThatAnotherProcessHas) {
  EXPECT_EQ(printed_by(kShortQueue, R"py(
peer = connect()
print(upload(peer, has_ceiling), flush=True)
if os.fork() == 0: os._exit(0)
print(has_ceiling(peer), upload(peer, has_ceiling, 4)))py"),
            "True\nFalse False\n");
}

TEST_F(Paths, NoCeilingIsLeftToTheNextProgram) {
  EXPECT_EQ(printed_by(kShortQueue, R"py(
peer = connect()
print(upload(peer, has_ceiling), flush=True)
peer.set_inheritable(True)
os.execve(sys.executable, [sys.executable, "-c", f"import socket; print(socket.socket(fileno={peer.fileno()}).getsockopt(1, 47))"], {}))py"),
            "True\n-1\n");
}

TEST_F(Paths, NoCeilingIsLeftToWritesThatCannotBeWatched) {
  for (const std::string step : {"os.sendfile(peer.fileno(), os.open(__file__, os.O_RDONLY), 0, 1 << 30)",
                                 "ctypes.CDLL(None).fdopen(peer.fileno(), b'w')"}) {
    EXPECT_EQ(printed_by(kShortQueue, "peer = connect()\nprint(upload(peer, has_ceiling))\n" + step +
                                          "\nprint(has_ceiling(peer), upload(peer, has_ceiling, 2))"),
              "True\nFalse False\n")
        << step;
  }
}

TEST_F(Paths, AProgramsOwnPacingRateOutlastsTheCeiling) {
  EXPECT_EQ(printed_by(kShortQueue, R"py(
peer = connect()
print(upload(peer, has_ceiling), flush=True)
peer.setsockopt(socket.SOL_SOCKET, 47, 2_400_001)
if os.fork() == 0: os._exit(0)
upload(peer, lambda peer: False, 2)
print(peer.getsockopt(socket.SOL_SOCKET, 47)))py"),
            "True\n2400001\n");
}

TEST_F(Paths, TheSupervisorLiftsItsCeilingWhenTheLibraryTakesOver) {
  write_client(R"py(
if sys.argv[1:]:
    peer = socket.socket(fileno=int(sys.argv[1]))
    print(upload(peer, lambda peer: not has_ceiling(peer), 20))
else:
    peer = connect()
    print(upload(peer, has_ceiling), flush=True)
    peer.set_inheritable(True)
    os.execve(sys.executable, [sys.executable, __file__, str(peer.fileno())], os.environ | {"LD_PRELOAD": os.environ["LIBNAGLE"]}))py");
  EXPECT_EQ(in_lab(kShortQueue, "nagle -q env -u LD_PRELOAD python3 client.py"), "True\nTrue\n");
}

TEST_F(Paths, AKilledSupervisorLeavesNoCeilingAndNoBbrThatNeededOne) {
  write_client(R"py(
peer = connect()
def is_held(peer): return has_ceiling(peer) and algorithm(peer) == "bbr"
print(upload(peer, is_held))
os.kill(os.getppid(), 9)
print(upload(peer, lambda peer: not has_ceiling(peer), 10), algorithm(peer)))py");
  EXPECT_EQ(in_lab(kShortQueue, "nagle -q env -u LD_PRELOAD python3 client.py | cat"), "True\nTrue cubic\n");
}

TEST_F(Paths, AKilledGuardIsReplaced) {
  write_client(R"py(
peer = connect()
def guards(): return os.popen(f"grep -hs '(ceiling-guard) S {os.getppid()} ' /proc/[0-9]*/stat").read().split()[:1]
print(upload(peer, lambda peer: has_ceiling(peer) and guards() != []))
first, = guards()
os.kill(int(first), 9)
print(upload(peer, lambda peer: has_ceiling(peer) and guards() not in ([], [first])))
os.kill(os.getppid(), 9)
print(upload(peer, lambda peer: not has_ceiling(peer), 10)))py");
  EXPECT_EQ(in_lab(kShortQueue, "nagle -q env -u LD_PRELOAD python3 client.py | cat"), "True\nTrue\nTrue\n");
}

TEST_F(Paths, AttachSeesATrialThroughOnADistantPathAndLeavesNoCeiling) {
  const std::string script = R"sh(
    uploads long 100 & sleep 3
    nagle attach -p auto $!
    ss -Hti state established)sh";
  EXPECT_THAT(in_lab("rate=10Mbit,rtt=150ms,queue=500,loss=1%", script),
              AllOf(testing::ContainsRegex("congestion +cubic +bbr"), HasSubstr(" bbr wscale"),
                    Not(testing::ContainsRegex("pacing_rate [^ ]*/"))));
  EXPECT_THAT(in_lab("rate=10Mbit,rtt=150ms,queue=10", script),
              AllOf(HasSubstr(" cubic wscale"), Not(testing::ContainsRegex("pacing_rate [^ ]*/"))));
}

TEST_F(Paths, TheSummaryDoesNotBlameTheUserForAutosCeiling) {
  EXPECT_THAT(in_lab(kShortQueue, "nagle uploads long 10 2>&1"), Not(HasSubstr("max_rate")));
}

}  // namespace
}  // namespace nagle::test
