// profile=auto on real sockets. Its decisions on a path's loss and queues are tested in the lab.
#include "session.hpp"
#include "sys/kernel.hpp"

namespace nagle::test {
namespace {

using testing::HasSubstr;

void answer(Peer& peer, std::size_t already, std::size_t rounds, std::size_t request) {
  for (std::size_t round = 1; round <= rounds; ++round) {
    ASSERT_TRUE(peer.receive(already + request * round));
    peer.send("x");
  }
}

TEST(Auto, RemovesBulkMarkingAndKeepsOtherMarks) {
  EXPECT_EQ(said("auto", "socket set:tos:0x20 connect:PORT kernel:tos set:tos:0x48 kernel:tos set:tos:8 kernel:tos"),
            "tos=0 tos=72 tos=0");
}

TEST(Auto, KeepsAutotuningAndNeverLetsNagleHoldARequest) {
  EXPECT_EQ(said("auto",
                 "socket set:rcvbuf:65536 connect:PORT set:sndbuf:65536 set:nodelay:0 kernel:buf_lock kernel:nodelay"),
            kernel_can_unlock_buffers() ? "buf_lock=0 nodelay=1" : "ENOPROTOOPT nodelay=1");
}

TEST(Auto, YieldsToExplicitKeys) {
  EXPECT_EQ(said("auto,nagle=on,tos=keep,coalesce=off",
                 "connect:PORT set:tos:8 write:10:500 kernel:nodelay kernel:tos kernel:cork"),
            "nodelay=0 tos=8 cork=0");
}

TEST(Auto, JoinsAStreamWithoutHoldingBytesInTheProcess) {
  Session session("auto", "connect:PORT write:10:20000 killed");
  EXPECT_TRUE(session.peer().got_stream(200'000));
  EXPECT_LT(session.peer().info().tcpi_data_segs_in, 2000U);
}

TEST(Auto, FollowsAStreamThatTurnsIntoADialogueAndLogsWhy) {
  Session session("auto",
                  "connect:PORT write:10:5000 exchange:200:1 sleep:20000 exchange:200:1 sleep:20000 exchange:1:1",
                  {.environment = {{"NAGLE_LOG", "HERE/log"}}});
  answer(session.peer(), 50'000, 401, 10);
  EXPECT_TRUE(ended_saying(session));
  const Result decisions = session.scratch().sh("grep -o 'coalesce: .*' log");
  EXPECT_THAT(decisions.out, testing::MatchesRegex("coalesce: set cork.* small writes in a row, with 0 replies.\n"
                                                   "coalesce: set off[^\n]* replies.\n"));
}

/// Runs Python in which `ours` sends to a peer that talks and does not read. `talk_and_write(wait)` makes a backlog.
Result beside_a_talking_peer(const std::string& steps) {
  const Scratch scratch;
  scratch.write("talk.py", R"py(
import select, socket, time
listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
ours = socket.create_connection(listener.getsockname())
peer = listener.accept()[0]
def mark(): print(ours.getsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT), end=" ")
def by_select(reads): select.select([ours] * reads, [ours], [], 0)
def by_poll(reads):
    waiter = select.poll()
    waiter.register(ours, select.POLLOUT | select.POLLIN * reads)
    waiter.poll(0)
def talk_and_write(wait, reads):
    for _ in range(6):
        peer.send(b"x")
        time.sleep(0.02)
        wait(reads)
        try: ours.send(bytes(1 << 16), socket.MSG_DONTWAIT)
        except BlockingIOError: pass
    mark()
)py" + steps);
  return scratch.sh("NAGLE_POLICY=auto,rcvbuf=keep LD_PRELOAD=$LIBNAGLE python3 talk.py");
}

TEST(Auto, ShortensTheQueueOnlyWhileTheProgramReadsAsItWaitsToWrite) {
  for (const std::string wait : {"by_poll", "by_select"}) {
    const Result result = beside_a_talking_peer("ours.setblocking(False); wait = " + wait + R"py(
talk_and_write(wait, False)
talk_and_write(wait, True)
wait(False); mark()
talk_and_write(wait, True))py");
    EXPECT_THAT(result.out, testing::MatchesRegex("0 [1-9][0-9]+ 0 0 ")) << wait << '\n' << result;
  }
}

TEST(Auto, LeavesItsLongQueueToAProgramWhoseWritesBlock) {
  const Result result = beside_a_talking_peer("talk_and_write(by_poll, True)");
  EXPECT_EQ(result.out, "0 ") << result;
}

TEST(Auto, StartsEachConnectionWithoutTheEvidenceOfTheLast) {
  Session session("auto", "connect:PORT write:10:50 close socket connect:PORT write:10:1",
                  {.environment = {{"NAGLE_LOG", "HERE/log"}}});
  EXPECT_TRUE(ended_saying(session));
  EXPECT_THAT(session.scratch().sh("tac log | sed '/: policy /q'").out, testing::Not(HasSubstr("cork")));
}

TEST(Auto, AcknowledgesAtOnceWhenThePeersNagleStalls) {
  Session session("auto", "connect:PORT exchange:200:1:2", {.environment = {{"NAGLE_LOG", "HERE/log"}}});
  for (std::size_t round = 1; round <= 200; ++round) {
    ASSERT_TRUE(session.peer().receive(10 * round));
    session.peer().send("x");
    session.peer().send("y");
  }
  EXPECT_TRUE(ended_saying(session));
  EXPECT_THAT(session.scratch().read("log"), testing::ContainsRegex("quickack: set on[^\n]*stalled"));
}

}  // namespace
}  // namespace nagle::test
