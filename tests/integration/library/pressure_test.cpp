// A slow or dead peer shows as it does without the library, and what a write accepted arrives.
#include <csignal>
#include <thread>

#include "session.hpp"
#include "sys/kernel.hpp"

namespace nagle::test {
namespace {

using testing::HasSubstr;
using testing::Values;

constexpr int kSmallWindow = 4096;

class Pressure : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, Pressure, Values(kBuffer, kCork, "bulk", "interactive", "auto", "auto,nagle=on"),
                         NameOfParameter{});

TEST_P(Pressure, AFullSocketGivesEagainAndClosingItDropsNothing) {
  Session session(GetParam(), "connect:PORT set:sndbuf:32768 nonblock write-until-error:100 say-sent close",
                  {.receive_buffer = kSmallWindow});
  EXPECT_EQ(session.line(), "EAGAIN");
  const std::size_t sent = std::stoul(session.line());
  EXPECT_TRUE(ended_saying(session));
  EXPECT_TRUE(session.peer().got_stream(sent));
}

TEST_P(Pressure, AFullSocketBlocksUntilItsTimeoutOrASignal) {
  const std::string start = "connect:PORT set:sndbuf:32768 ";
  EXPECT_EQ(said(GetParam(), start + "send-timeout:50 write-until-error:100"), "EAGAIN");
  EXPECT_EQ(said(GetParam(), start + "alarm:0 write-until-error:100"), "EINTR");
}

TEST_P(Pressure, EdgeTriggeredEpollNeverHangs) {
  Session session(GetParam(), "connect:PORT set:sndbuf:16384 nonblock write-on-edges:100:2000000",
                  {.receive_buffer = 65536});
  EXPECT_TRUE(session.peer().got_stream(2'000'000));
}

TEST_P(Pressure, AResetShowsWithinTheCoalesceSize) {
  Session session(GetParam(), "connect:PORT write:10:3 pause write-until-error:10 say-sent write:10");
  session.await_pause();
  session.peer().reset();
  session.resume();
  EXPECT_EQ(session.line(), "ECONNRESET");
  EXPECT_LE(std::stoul(session.line()), 30U + 65536U);
  EXPECT_TRUE(ended_saying(session, "EPIPE"));
}

TEST_P(Pressure, SigpipeIsNeitherLostNorInvented) {
  const std::string start = "default-sigpipe connect:PORT write:10:3 shutdown ";
  EXPECT_EQ(said(GetParam(), start + "send:10 send:10"), "EPIPE EPIPE");
  EXPECT_EQ(Session(GetParam(), start + "write:10").finish().status, 128 + SIGPIPE);
}

TEST_P(Pressure, ClosingWithUnreadInputKeepsTheTail) {
  for (const std::string end : {"write:5:6 close", "write:5:6 return", "write:5:6 _exit", "write:5:6 abort",
                                "dup2:1 printf:20 printf-unflushed:10", "write:20 stdio-unflushed:10"}) {
    Session session(GetParam(), "connect:PORT set:nodelay:1 pause " + end);
    session.await_pause();
    // With its ACK delayed, Nagle's algorithm holds whatever follows the first write.
    session.peer().send("unread");
    kernel::set_option(session.peer().fd(), IPPROTO_TCP, TCP_QUICKACK, 0);
    session.resume();
    session.finish();
    EXPECT_TRUE(session.peer().got_stream(30)) << end;
  }
}

TEST_P(Pressure, ABadAddressGivesEfault) {
  EXPECT_EQ(said(GetParam(), "connect:PORT write:10:3 write-from:0 write-from:-1"), "EFAULT EFAULT");
}

TEST(DeferredError, SurfacesOnTheNextCall) {
  for (const auto& [call, expected] : {std::pair{"write:10", "ECONNRESET"},
                                       {"sendfile:10", "ECONNRESET"},
                                       {"read", "ECONNRESET"},
                                       {"shutdown", "ECONNRESET"},
                                       {"close", "ECONNRESET"},
                                       {"get:error", "error=104"}}) {
    Session session(kBuffer, std::string("connect:PORT write:10:3 pause poll-briefly:1 ") + call);
    session.await_pause();
    session.peer().reset();
    session.resume();
    EXPECT_TRUE(ended_saying(session, expected)) << call;
  }
}

/// The library holds only what the kernel has room for. Here that room is taken away behind its back.
constexpr const char* kStuck = "connect:PORT set:sndbuf:200000 write:100000 write:1000:60 raw-set:sndbuf:1 ";

TEST(StuckBytes, GiveEagainAndLeaveWhenThereIsRoom) {
  Session session(kBuffer, std::string(kStuck) + "nonblock write-until-error:20000 say-sent close",
                  {.receive_buffer = kSmallWindow});
  EXPECT_EQ(session.line(), "EAGAIN");
  EXPECT_EQ(session.line(), "160000");
  EXPECT_TRUE(session.peer().got_stream(160'000));
  EXPECT_TRUE(ended_saying(session));
}

TEST(StuckBytes, BlockAWriteThroughSignalsThatRestartIt) {
  Session session(kBuffer, std::string(kStuck) + "alarm:1 say:writing write:20000", {.receive_buffer = kSmallWindow});
  EXPECT_EQ(session.line(), "writing");
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  EXPECT_TRUE(session.peer().got_stream(180'000));
  EXPECT_TRUE(ended_saying(session));
}

TEST(StuckBytes, LeaveWhileTheProgramWaits) {
  Session session(kBuffer, std::string(kStuck) + "say:reading read", {.receive_buffer = kSmallWindow});
  EXPECT_EQ(session.line(), "reading");
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  EXPECT_TRUE(session.peer().receive(160'000));
}

TEST(StuckBytes, EndInAResetAndAnErrorIfThePeerNeverReads) {
  Session session(kBuffer, std::string(kStuck) + "nonblock dup close-other write:10 write:10",
                  {.receive_buffer = kSmallWindow});
  const Result result = session.finish();
  EXPECT_THAT(result.out, testing::StartsWith("ETIMEDOUT E"));
  EXPECT_THAT(result.err, HasSubstr("the peer stopped reading"));
  session.peer().receive_all();
  EXPECT_TRUE(session.peer().was_reset());
}

}  // namespace
}  // namespace nagle::test
