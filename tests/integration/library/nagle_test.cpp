// When the kernel's Nagle's algorithm is on, and what a program reads back. `write-until-joined` sends a stream until
// the kernel has it on.
#include <fmt/format.h>

#include <future>
#include <thread>

#include "session.hpp"
#include "sys/kernel.hpp"

namespace nagle::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Values;

const std::string kStream = "connect:PORT set:nodelay:1 write-until-joined:10 ";

class Streams : public testing::TestWithParam<const char*> {
 protected:
  /// What the host says after a stream and these steps, to a peer that only reads.
  static std::string after_stream(const std::string& steps) {
    Session session(GetParam(), kStream + steps);
    session.peer().receive_all();
    const Result result = session.finish();
    return result.out + result.err;
  }
};
INSTANTIATE_TEST_SUITE_P(, Streams, Values("auto", kNoPolicy), NameOfParameter{});

TEST_P(Streams, AreJoinedByTheKernelWithNoThreadAndTheLogSaysWhy) {
  Session session(GetParam(), kStream + "get:nodelay write-for:10:50 say-threads kernel:cork poll-briefly:50",
                  {.environment = {{"NAGLE_LOG", "HERE/log"}}});
  session.peer().receive_all();
  EXPECT_TRUE(ended_saying(session, "joined nodelay=1 1 cork=0"));
  EXPECT_THAT(session.scratch().read("log"),
              testing::ContainsRegex("nagle: asked off, set on, granted on .auto: a one-way stream.*"
                                     "given back, as the program pauses"));
}

TEST_P(Streams, GiveNodelayBackWhenTheProgramPausesOrHandsTheSocketOn) {
  for (const std::string step : {"poll-briefly:50", "select-briefly:50", "sleep:50000 write:10", "sleep:50000 glance",
                                 "fork:0", "_Fork:0", "vfork:1", "spawn:1", "system:1", "popen:1", "dup-message",
                                 "stdio:1", "io-uring", "set:cork:0", "exec-missing"}) {
    EXPECT_THAT(after_stream(step + " kernel:nodelay"), testing::MatchesRegex("joined .*nodelay=1")) << step;
  }
}

TEST_P(Streams, CutAWaitWithoutChangingItsLength) {
  // More than a second, all of it in the field for microseconds.
  EXPECT_EQ(after_stream("select-briefly:1001 kernel:nodelay"), "joined nodelay=1");
}

TEST_P(Streams, LeaveNodelayOnForWhoeverHasTheSocketAfterwards) {
  for (const std::string end : {"execl", "return", "close", "abort", "no-new-privileges sandbox:prctl"}) {
    Session session(GetParam(), "connect:PORT say-descriptor pause set:nodelay:1 write-until-joined:10 " + end);
    Descriptor socket = session.borrow_socket();
    session.await_pause();
    session.resume();
    auto reading = std::async(std::launch::async, [&peer = session.peer()] { peer.receive_all(); });
    EXPECT_EQ(session.finish().out, "joined") << end;
    EXPECT_EQ(kernel::get_option(socket.get(), IPPROTO_TCP, TCP_NODELAY), 1) << end;
    socket.close();
  }
}

TEST_P(Streams, GiveNodelayBackBeforeTheProgramWaitsForAnAnswer) {
  for (const std::string wait : {"read", "poll", "select", "epoll"}) {
    Session session(GetParam(), "connect:PORT say-descriptor set:nodelay:1 write-until-joined:10 say-sent " + wait);
    const Descriptor socket = session.borrow_socket();
    auto said = std::async(std::launch::async, [&] { return session.line() == "joined" ? session.line() : "0"; });
    while (said.wait_for(0s) != std::future_status::ready) session.peer().received_soon(1ms);
    ASSERT_TRUE(session.peer().receive(std::stoul(said.get()))) << wait;
    const auto has_nodelay = [&] { return kernel::get_option(socket.get(), IPPROTO_TCP, TCP_NODELAY) == 1; };
    for (int tries = 0; tries < 5000 && !has_nodelay(); ++tries) std::this_thread::sleep_for(1ms);
    EXPECT_TRUE(has_nodelay()) << wait;
    session.peer().send("x");
    EXPECT_TRUE(ended_saying(session)) << wait;
  }
}

TEST_P(Streams, AreNotJoinedWhereAHookMightMissAWriteOrAWait) {
  for (const std::string before : {"fork:0", "stdio:1", "io-uring"}) {
    Session session(GetParam(), "connect:PORT set:nodelay:1 " + before + " write-until-joined:10:100");
    session.peer().receive_all();
    EXPECT_TRUE(ended_saying(session, "never joined")) << before;
  }
  for (const std::string read : {"read-stdio", "read-in-thread"}) {
    Session session(GetParam(), "connect:PORT set:nodelay:1 " + read + " write-until-joined:10:100");
    session.peer().send("x");
    session.peer().receive_all();
    EXPECT_TRUE(ended_saying(session, "never joined")) << read;
  }
}

TEST_P(Streams, KeepTheLastWordsOfAProgramThatDiesWithInputUnread) {
  // The input comes before the stream, or in the pause after it.
  for (const std::string steps : {"pause write-for:10:100", "write-for:10:100 pause"}) {
    Session session(GetParam(), "connect:PORT set:nodelay:1 " + steps + " sleep:300000 write:10:5 say-sent killed");
    Peer& peer = session.peer();
    auto reading = std::async(std::launch::async, [&peer] { return peer.receive_all(); });
    session.await_pause();
    peer.send("unread");
    kernel::set_option(peer.fd(), IPPROTO_TCP, TCP_QUICKACK, 0);
    session.resume();
    const std::string sent = session.line();
    EXPECT_EQ(std::to_string(reading.get()), sent) << steps;
  }
}

TEST_P(Streams, GiveNodelayBackWhileInputIsUnread) {
  Session session(GetParam(), kStream + "write-until-input:10 write:10 kernel:nodelay write-for:10:50 kernel:nodelay");
  Peer& peer = session.peer();
  auto reading = std::async(std::launch::async, [&peer] { return peer.receive_all(); });
  EXPECT_EQ(session.line(), "joined");
  peer.send("unread");
  EXPECT_TRUE(ended_saying(session, "nodelay=1 nodelay=1"));
}

TEST_P(Streams, LeaveADialogueAndAnotherProgramsRequestsWithNodelay) {
  EXPECT_EQ(said(GetParam(), "connect:PORT set:nodelay:1 write:10:2 kernel:nodelay spawn:1 kernel:nodelay"),
            "nodelay=1 nodelay=1");
}

TEST(NagleOn, IsTheKernelsAlsoUnderAuto) {
  for (const std::string policy : {"nagle=on", "auto,nagle=on"}) {
    Session session(policy, "connect:PORT set:nodelay:1 exchange:20:1 write:10:20 kernel:nodelay say-unsent");
    for (std::size_t round = 1; round <= 20; ++round) {
      ASSERT_TRUE(session.peer().receive(10 * round));
      session.peer().send("x");
    }
    EXPECT_EQ(session.line(), "nodelay=0") << policy;
    EXPECT_NE(session.line(), "0") << policy;
  }
}

TEST(ReadingBack, GivesWhatTheProgramWouldGetWithoutAPolicy) {
  const std::string policy = "nagle=on,tos=ef,sndbuf=16K,rcvbuf=16K,notsent_lowat=8K,keepalive=60s:10s:5,priority=5";
  const std::string sets =
      " set:nodelay:1 set:tos:8 set:priority:1 set:sndbuf:70000 set:rcvbuf:70000 set:lowat:100 set:keepalive:0 "
      "set:keepidle:7 set:keepcnt:2 ";
  const std::string gets =
      " get:nodelay get:tos get:priority get:sndbuf get:rcvbuf get:lowat get:keepalive "
      "get:keepidle get:keepcnt";
  const std::string expected = said("off", "socket" + sets + gets);
  EXPECT_EQ(said(policy, "connect:PORT" + sets + gets), expected);
  EXPECT_EQ(said(policy, "socket" + sets + "connect:PORT dup" + gets), expected);
  EXPECT_EQ(said("", "socket" + sets + "connect:PORT" + gets, {.config = "[match port=PORT]\ntos=ef\nnagle=on\n"}),
            expected);
  Session server(policy, "socket" + sets + "listen accept" + gets + " kernel:nodelay kernel:tos");
  const Peer client = connect_to(std::stoi(server.line()));
  EXPECT_TRUE(ended_saying(server, expected + " nodelay=0 tos=184"));
}

TEST(ReadingBack, GivesTheKernelsValueOfWhatTheProgramNeverSet) {
  EXPECT_EQ(said("nagle=off,tos=ef", "connect:PORT set:tos:8 close socket connect:PORT get:nodelay get:tos"),
            "nodelay=1 tos=184");
}

}  // namespace
}  // namespace nagle::test
