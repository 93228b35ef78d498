// When held bytes leave. `write:10:3` sends its first write at once and holds the other two.
#include <fmt/format.h>

#include "session.hpp"
#include "sys/kernel.hpp"

namespace nagle::test {
namespace {

using namespace std::chrono_literals;
using testing::Values;

/// The kernel ends a cork by itself after 200 ms, so what arrived does not show whether the library did. Asking does.
constexpr const char* kUncorked = "cork=0";

class Coalescing : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, Coalescing, Values(kBuffer, kCork), NameOfParameter{});

TEST(CoalescingInProcess, HoldsAllButALoneWrite) {
  Session session(kBuffer, "connect:PORT write:10:3 pause");
  session.await_pause();
  EXPECT_EQ(session.peer().received_soon(), 10U);
}

TEST(CoalescingInKernel, CorksAndHidesIt) {
  EXPECT_EQ(said(kCork, "connect:PORT write:10:3 kernel:cork get:cork kernel:cork"), "cork=1 cork=0 cork=1");
}

TEST_P(Coalescing, JoinsSmallWritesIntoFewPackets) {
  for (const std::string call : {"write", "send", "sendto", "writev", "sendmsg"}) {
    Session session(GetParam(), "connect:PORT set:nodelay:1 " + call + ":10:2000 close");
    EXPECT_TRUE(session.peer().got_stream(20'000)) << call;
    EXPECT_LE(session.peer().info().tcpi_data_segs_in, 10U) << call;
  }
}

TEST_P(Coalescing, SendsWhenTheSizeIsReached) {
  Session session(GetParam() + std::string(",coalesce_size=1000"),
                  "connect:PORT set:nodelay:1 write:100:14 kernel:cork pause");
  EXPECT_EQ(session.line(), kUncorked);
  EXPECT_TRUE(session.peer().receive(1400));
}

TEST(CoalescingInProcess, FillsWholeSegments) {
  // Two segments of 1,448 bytes hold 28 writes. The first write leaves alone.
  Session session(kBuffer + std::string(",mss=1460,coalesce_size=3000"), "connect:PORT write:100:30 pause");
  session.await_pause();
  EXPECT_EQ(session.peer().received_soon(), 2900U);
}

TEST_P(Coalescing, LeavesAShortRequestAloneWithNodelay) {
  for (const auto& [writes, is_held] : {std::pair{4U, false}, {8U, true}}) {
    Session session(GetParam(), fmt::format("connect:PORT set:nodelay:1 exchange:20:{0} write:10:{0} pause", writes));
    for (std::size_t round = 1; round <= 20; ++round) {
      ASSERT_TRUE(session.peer().receive(10 * writes * round));
      session.peer().send("x");
    }
    session.await_pause();
    EXPECT_EQ(session.peer().received_soon() < 21 * 10 * writes, is_held) << writes;
  }
}

TEST(CoalescingInProcess, SendsBeforeAReadWhileInputIsBelowItsLowWaterMark) {
  Session session(kBuffer, "connect:PORT set:rcvlowat:2 pause write:10:3 read pause");
  session.await_pause();
  session.peer().send("x");
  session.resume();
  EXPECT_TRUE(session.peer().receive(30));
}

TEST(CoalescingInProcess, HoldsWhileInputLastsAndSendsBeforeTheReadThatWaits) {
  for (const auto& [reads, arrived] : {std::pair{"read read", 10U}, {"read read read", 30U}}) {
    Session session(kBuffer, fmt::format("connect:PORT pause write:10:3 {} pause", reads));
    session.await_pause();
    session.peer().send("xx");
    session.resume();
    EXPECT_TRUE(session.peer().receive(arrived)) << reads;
    EXPECT_EQ(session.peer().received_soon(), arrived) << reads;
  }
}

TEST_P(Coalescing, SendsAtTheDeadlineWhileTheProgramIsBusyElsewhere) {
  Session session(GetParam() + std::string(",coalesce_delay=50ms"), "connect:PORT write:10:30 pause kernel:cork");
  session.await_pause();
  EXPECT_TRUE(session.peer().receive(300));
  session.resume();
  EXPECT_TRUE(ended_saying(session, kUncorked));
}

TEST_P(Coalescing, SendsBeforeEveryKindOfWait) {
  for (const std::string wait :
       {"read", "readv", "recv", "recvfrom", "recvmsg", "recvmmsg", "read-chk", "recv-chk", "recvfrom-chk", "poll",
        "ppoll", "poll-chk", "ppoll-chk", "select", "pselect", "epoll", "epoll-pwait"}) {
    Session session(GetParam(), "connect:PORT write:10:3 " + wait + " kernel:cork");
    ASSERT_TRUE(session.peer().receive(30)) << wait;
    session.peer().send("x");
    EXPECT_TRUE(ended_saying(session, kUncorked)) << wait;
  }
}

TEST_P(Coalescing, SendsBeforeAWaitOnAnotherDescriptor) {
  Session session(GetParam(), "connect:PORT write:10:3 read-stdin kernel:cork");
  EXPECT_TRUE(session.peer().receive(30));
  session.resume();
  EXPECT_TRUE(ended_saying(session, kUncorked));
}

TEST(CoalescingInProcess, HoldsWhileAPipeHasInputAndSendsBeforeTheReadThatWaits) {
  for (const auto& [reads, arrived] : {std::pair{"read-pipe:2:2", 10U}, {"read-pipe:2:3", 30U}}) {
    Session session(kBuffer, fmt::format("connect:PORT write:10:3 {} pause", reads));
    if (arrived == 10) session.await_pause();
    EXPECT_TRUE(session.peer().receive(arrived)) << reads;
    EXPECT_EQ(session.peer().received_soon(), arrived) << reads;
  }
}

TEST(CoalescingInProcess, SendsBeforeTheProgramAsksWhatIsQueued) {
  EXPECT_TRUE(Session(kBuffer, "connect:PORT write:10:3 ask-queue killed").peer().got_stream(30));
}

TEST_P(Coalescing, KeepsHoldingThroughCallsThatDoNotWait) {
  std::string script = "connect:PORT set:nodelay:1 ";
  for (int count = 0; count < 200; ++count) script += "poll-writable write:10 poll-briefly:0 glance-elsewhere ";
  Session session(GetParam(), script);
  EXPECT_TRUE(session.peer().got_stream(2000));
  EXPECT_LE(session.peer().info().tcpi_data_segs_in, 10U);
}

TEST_P(Coalescing, SendsARequestOfTwoWritesAsOnePacket) {
  Session session(GetParam(), "connect:PORT exchange:50:2 kernel:nodelay");
  for (std::size_t round = 1; round <= 50; ++round) {
    ASSERT_TRUE(session.peer().receive(20 * round));
    session.peer().send("x");
  }
  EXPECT_TRUE(ended_saying(session, "nodelay=0"));
  EXPECT_LE(session.peer().info().tcpi_data_segs_in, 55U);
}

TEST_P(Coalescing, LeavesTheProgramsOwnCorkInPlace) {
  Session session(GetParam(),
                  "connect:PORT set:cork:1 write:10:3 poll-briefly:1 get:cork kernel:cork set:cork:0 pause");
  EXPECT_EQ(session.line(), "cork=1");
  EXPECT_EQ(session.line(), "cork=1");
  EXPECT_TRUE(session.peer().receive(30));
}

TEST_P(Coalescing, KeepsOrderAcrossEveryCallThatSends) {
  for (const std::string call : {"send-more", "send-eor", "pwritev2", "sendmmsg", "syscall", "dprintf", "dprintf-chk",
                                 "sendfile", "splice", "stdio", "aio", "thread", "handler"}) {
    Session session(GetParam(), fmt::format("connect:PORT write:10:3 {0}:10 write:10:3 {0}:10 write:10", call));
    EXPECT_TRUE(session.peer().got_stream(90)) << call;
    EXPECT_TRUE(ended_saying(session)) << call;
  }
}

TEST_P(Coalescing, KeepsOrderAroundLargeEmptyAndUrgentWrites) {
  Session session(GetParam(), "connect:PORT write:10:3 write:100000 write:10:3 write:0 write:10:3 urgent write:10:3");
  EXPECT_TRUE(session.peer().got_stream(100'121));
}

TEST_P(Coalescing, KeepsOrderAcrossDuplicates) {
  for (const std::string dup :
       {"dup", "dup2", "dup3", "dup-fcntl", "dup-fcntl64", "dup-syscall", "dup-message", "dup-highest"}) {
    Session session(GetParam(), "connect:PORT write:10:3 " + dup + " write:10:3 swap write:10:3 close swap write:10:3");
    EXPECT_TRUE(session.peer().got_stream(120)) << dup;
  }
}

TEST_P(Coalescing, KeepsOrderWithStdoutOnTheSocket) {
  Session session(GetParam(), "connect:PORT write:10:3 dup2:1 printf:10 swap write:10:3 printf:10");
  EXPECT_TRUE(session.peer().got_stream(80));
}

/// Whether the host, once it had written `total` bytes and done `ending`, left none in its buffer or under its cork.
/// The test keeps the socket open, since the kernel would send what is corked at the last close.
testing::AssertionResult flushes_before(const char* policy, const std::string& ending, std::size_t total = 30) {
  Session session(policy, "connect:PORT say-descriptor pause write:10:3 " + ending);
  Descriptor socket = session.borrow_socket();
  session.resume();
  session.finish();
  if (kernel::get_option(socket.get(), IPPROTO_TCP, TCP_CORK) != 0)
    return testing::AssertionFailure() << "still corked";
  socket.close();
  return session.peer().got_stream(total);
}

TEST_P(Coalescing, SendsBeforeEveryKindOfClose) {
  for (const std::string close :
       {"close", "shutdown", "close-range", "closefrom", "close-syscall", "close-dup2", "fclose"}) {
    EXPECT_TRUE(flushes_before(GetParam(), close + " killed")) << close;
  }
  EXPECT_FALSE(flushes_before(GetParam(), "killed"));
}

TEST_P(Coalescing, SendsBeforeEveryWayOfEnding) {
  for (const std::string end : {"return", "exit", "_exit", "_Exit", "quick-exit", "exit-syscall", "abort", "assert",
                                "raise", "kill-self", "execl", "execlp", "execvp"}) {
    EXPECT_TRUE(flushes_before(GetParam(), end)) << end;
  }
}

TEST_P(Coalescing, SendsWhatExitHandlersAndTheNextProgramWrite) {
  EXPECT_TRUE(flushes_before(GetParam(), "write-at-exit", 40));
  EXPECT_TRUE(flushes_before(GetParam(), "execle:10", 40));
}

TEST(CoalescingInKernel, LosesNothingWhenTheProcessIsKilled) {
  EXPECT_TRUE(Session(kCork, "connect:PORT write:10:3 killed").peer().got_stream(30));
}

TEST(CoalescingInProcess, GoesOnAfterAnExecThatFailed) {
  Session session(kBuffer, "connect:PORT write:10:3 exec-missing write:10:3 pause");
  EXPECT_EQ(session.line(), "ENOENT");
  session.await_pause();
  EXPECT_EQ(session.peer().received_soon(), 30U);
}

TEST(CoalescingInProcess, StopsHoldingLoneWritesBetweenWaits) {
  std::string script = "connect:PORT set:nodelay:1 ";
  for (int count = 0; count < 20; ++count) script += "write:10 poll-briefly:1 ";
  Session session(kBuffer, script + "write:10 pause");
  session.await_pause();
  EXPECT_EQ(session.peer().received_soon(), 210U);
}

TEST(CoalescingInProcess, LetsAReadThroughStdioWaitForTheDeadlineOnly) {
  Session session("coalesce=buffer,coalesce_delay=20ms", "connect:PORT write:10:30 read-stdio");
  ASSERT_TRUE(session.peer().receive(300));
  session.peer().send("x");
  EXPECT_TRUE(ended_saying(session));
}

}  // namespace
}  // namespace nagle::test
