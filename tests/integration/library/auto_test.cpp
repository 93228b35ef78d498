// `auto`, and the default that is built on it, on real sockets. Decisions on a path's loss and buffers are tested in
// the lab.
#include <fmt/format.h>

#include <thread>

#include "session.hpp"
#include "sys/kernel.hpp"

namespace nagle::test {
namespace {

using testing::Values;

class Adaptive : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, Adaptive, Values("auto", kNoPolicy), NameOfParameter{});

TEST(Auto, RemovesBulkMarkingAndKeepsOtherMarks) {
  EXPECT_EQ(said("auto", "socket set:tos:0x20 connect:PORT kernel:tos set:tos:0x48 kernel:tos set:tos:8 kernel:tos"),
            "tos=0 tos=72 tos=0");
}

TEST(Auto, LeavesTheProgramsSettingsAloneWithoutEvidence) {
  const std::string script =
      "socket set:rcvbuf:65536 connect:PORT set:sndbuf:65536 write:10:3 kernel:buf_lock kernel:sndbuf kernel:nodelay "
      "kernel:congestion kernel:lowat kernel:cork set:nodelay:1 write:10:3 kernel:nodelay";
  EXPECT_EQ(said("auto", script), said("off", script));
}

TEST(Auto, YieldsToExplicitKeys) {
  Session session("auto,nagle=off,tos=keep,coalesce=off",
                  "connect:PORT set:tos:8 write-for:10:100 kernel:nodelay kernel:tos say-threads");
  session.peer().receive_all();
  EXPECT_TRUE(ended_saying(session, "nodelay=1 tos=8 1"));
}

/// How many of the host's eight rounds of `step` left bytes unsent. The peer answers each, so it soon delays its ACKs.
int requests_left_unsent(const std::string& policy, const std::string& first, const std::string& step,
                         const char* read = "read-unseen") {
  constexpr std::size_t kRounds = 8;
  std::string script = "connect:PORT " + first;
  for (std::size_t round = 0; round < kRounds; ++round) script += ' ' + step + " say-unsent " + read;
  Session session(policy, script);
  int unsent = 0;
  for (std::size_t round = 1; round <= kRounds; ++round) {
    unsent += session.line() != "0" ? 1 : 0;
    EXPECT_TRUE(session.peer().receive(20 * round));
    session.peer().send("x");
  }
  return unsent;
}

TEST_P(Adaptive, HoldsNoRequestOfAProgramThatSetNodelay) {
  // A forked child writes byte by byte, and cubic itself would hold an eleventh segment.
  for (const std::string request :
       {"write:10:2", "writev:10 sendfile:10", "write:10 stdio:10", "thread:10:2",
        "write:10 set:cork:1 write:10 set:cork:0", "write:15 fork:5", "write:10 spawn:10"}) {
    EXPECT_EQ(requests_left_unsent(GetParam(), "set:nodelay:1", request), 0) << request;
  }
  EXPECT_GT(requests_left_unsent("bulk", "set:nodelay:1", "write:10:2"), 0);
}

TEST(Auto, PushesARequestPastAForcedNagle) {
  EXPECT_EQ(requests_left_unsent("auto,nagle=on", "set:nodelay:1", "write:10:2 glance", "read"), 0);
}

/// Whether the host's last write is unsent when it waits. It has read in between what came before its first write.
bool is_held_across_a_read(const std::string& policy) {
  Session session(policy, "connect:PORT write:10 read pause write:10 read write:10 glance say-unsent");
  Peer& peer = session.peer();
  EXPECT_TRUE(peer.receive(10));
  peer.send("xx");
  session.await_pause();
  kernel::set_option(peer.fd(), IPPROTO_TCP, TCP_QUICKACK, 0);
  session.resume();
  return session.line() != "0";
}

TEST_P(Adaptive, PushesARequestWhoseWritesHaveAReadBetweenThem) {
  EXPECT_FALSE(is_held_across_a_read(GetParam()));
  EXPECT_TRUE(is_held_across_a_read("off"));
}

TEST_P(Adaptive, ForeseesTheEndOfARequestWhoseAnswerStdioWillRead) {
  EXPECT_EQ(requests_left_unsent(GetParam(), "", "write:10:2", "read-stdio"), 0);
  EXPECT_GT(requests_left_unsent("off", "", "write:10:2", "read-stdio"), 0);
}

TEST_P(Adaptive, ForeseesTheEndOfARequestWhoseAnswerAnotherThreadWillRead) {
  EXPECT_EQ(requests_left_unsent(GetParam(), "", "write:10:2", "read-in-thread"), 0);
}

TEST_P(Adaptive, SendsTheEndOfARequestBeforeTheProgramWaitsForItsAnswer) {
  EXPECT_EQ(requests_left_unsent(GetParam(), "", "write:10:2 glance", "read"), 0);
  EXPECT_EQ(requests_left_unsent(GetParam(), "", "write:10:2 glance-at-duplicate", "read"), 0);
  EXPECT_GT(requests_left_unsent("off", "", "write:10:2 glance", "read"), 0);
}

TEST_P(Adaptive, LearnsToPushWhereNoHookSeesTheWait) {
  const int plain = requests_left_unsent("off", "", "write:10:2");
  EXPECT_GE(plain, 6);
  EXPECT_LE(requests_left_unsent(GetParam(), "", "write:10:2"), plain / 2);
  EXPECT_LE(requests_left_unsent(GetParam(), "", "write:10:2", "sleep:60000 read"), plain / 2);
}

/// How many of 100 answers in two parts had to wait for the host's delayed ACK, as the peer's kernel tells.
int answers_stalled(const std::string& policy, const std::string& reads) {
  using namespace std::chrono_literals;
  const std::size_t rounds = policy == "off" ? 10 : 100;
  std::string script = "connect:PORT";
  for (std::size_t round = 0; round < rounds; ++round) script += " write:10 " + reads;
  Session session(policy, script);
  Peer& peer = session.peer();
  int stalled = 0;
  for (std::size_t round = 1; round <= rounds; ++round) {
    EXPECT_TRUE(peer.receive(10 * round));
    peer.send("xx");
    peer.send("y");
    // The host waits for the second part, and the only other thing that can release it is a timer of 40 ms.
    for (int pause = 0; pause < 25 && peer.info().tcpi_notsent_bytes != 0; ++pause) std::this_thread::sleep_for(1ms);
    stalled += peer.info().tcpi_notsent_bytes != 0 ? 1 : 0;
  }
  EXPECT_TRUE(ended_saying(session));
  return stalled * 100 / static_cast<int>(rounds);
}

TEST_P(Adaptive, AcknowledgesWhatThePeersNagleWaitsForHoweverTheProgramReads) {
  for (const std::string reads : {"read read read", "poll select epoll", "read-stdio read-stdio read-stdio"}) {
    EXPECT_GE(answers_stalled("off", reads), 50) << reads;
    EXPECT_LE(answers_stalled(GetParam(), reads), 10) << reads;
  }
}

/// Runs Python in which `ours` has a backlog for a peer that talks and does not read, and returns what it printed.
std::string beside_a_talking_peer(const std::string& steps) {
  const Scratch scratch;
  scratch.write("talk.py", R"py(
import select, socket, time
listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 100)  # which makes loopback a slow path
ours = socket.create_connection(listener.getsockname())
peer = listener.accept()[0]
ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 200000)
def by_select(reads, seconds=0): return bool(select.select([ours] * reads, [ours], [], seconds)[1])
def by_poll(reads, seconds=0):
    waiter = select.poll()
    waiter.register(ours, select.POLLOUT | select.POLLIN * reads)
    return any(events & select.POLLOUT for _, events in waiter.poll(seconds * 1000))
def make_backlog(wait):
    for _ in range(10):
        peer.send(b"x"), ours.recv(1)
        time.sleep(0.02)
        wait(True)
        ours.send(bytes(16000))
)py" + steps);
  const Result result = scratch.sh("NAGLE_POLICY=auto LD_PRELOAD=$LIBNAGLE timeout 20 python3 talk.py");
  return result.out + result.err;
}

TEST(Auto, ShortensTheQueueOnlyDuringAWaitThatReadsToo) {
  for (const std::string wait : {"by_poll", "by_select"}) {
    EXPECT_EQ(beside_a_talking_peer("wait = " + wait + R"py(
make_backlog(wait)
print(wait(True), wait(False), ours.getsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT))
print(ours.send(bytes(50000), socket.MSG_DONTWAIT)))py"),
              "False True 0\n50000\n")
        << wait;
  }
}

TEST(Auto, NeverLetsAWaitRunOutForTheShortQueue) {
  EXPECT_EQ(beside_a_talking_peer("make_backlog(by_poll)\nprint(by_poll(True), by_poll(True, 0.05))"), "False True\n");
}

TEST(Auto, GivesTheLongQueueBackToAProgramWhosePeerWaitsForItsWrites) {
  EXPECT_EQ(beside_a_talking_peer("make_backlog(by_poll)\nprint(by_poll(True), by_poll(True, 10))"), "False True\n");
}

/// The system calls that the library adds to each further repeat of `step`.
double calls_added(const std::string& policy, const std::string& first, const std::string& step) {
  const Scratch scratch;
  const Listener listener;
  const auto calls = [&](const std::string& library, int repeats) {
    std::string script = first;
    for (int count = 0; count < repeats; ++count) script += ' ' + step;
    const std::string command =
        fmt::format("strace -o calls -e 'trace=!brk' -E NAGLE_POLICY={} -E LD_PRELOAD={} host {} && wc -l <calls",
                    policy, library, script);
    return std::stoi(scratch.sh("PORT=" + std::to_string(listener.port()) + "; " + command).out);
  };
  return (calls("$LIBNAGLE", 120) - calls("$LIBNAGLE", 20) - calls("", 120) + calls("", 20)) / 100.0;
}

TEST_P(Adaptive, AddsFewSystemCallsToAShortConnection) {
  EXPECT_LE(calls_added(GetParam(), "", "socket connect:$PORT set:nodelay:1 write:100 glance close"), 5);
}

TEST_P(Adaptive, StartingAChildTakesNoSystemCallForEachSocket) {
  std::string sockets;
  for (int count = 0; count < 100; ++count) sockets += " socket connect:$PORT write:10";
  EXPECT_LE(calls_added(GetParam(), sockets, "fork:0 spawn:1"), 5);
}

}  // namespace
}  // namespace nagle::test
