// Writes that collide with threads, signals, forks and cancellation.
#include <sstream>
#include <thread>

#include "session.hpp"
#include "supervise/page.hpp"
#include "support/stream.hpp"

namespace nagle::test {
namespace {

using testing::Values;

/// Each writer's bytes came in its own order, and as many as the host says were accepted.
void expect_every_writer_whole(const std::string& policy, const std::string& storm, bool nodelay = true,
                               Launch launch = {}) {
  Session session(policy, (nodelay ? "connect:PORT set:nodelay:1 " : "connect:PORT ") + storm, std::move(launch));
  session.peer().receive_all();
  std::array<std::uint64_t, 8> counts{};
  for (const char byte : session.peer().bytes()) {
    const unsigned writer = static_cast<unsigned char>(byte) >> 5U;
    if (writer != 7) {
      ASSERT_EQ(byte, tagged_byte(writer, counts[writer]++)) << "writer " << writer << ": " << session.finish();
    }
  }
  std::ostringstream received;
  for (const std::uint64_t count : counts) received << count << ' ';
  EXPECT_TRUE(ended_saying(session, received.str()));
}

class Concurrency : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, Concurrency,
                         Values("coalesce=buffer", "coalesce=buffer,coalesce_size=100,coalesce_delay=50us",
                                "coalesce=cork", "auto", "background,upload=1Gbit,download=1Gbit", kNoPolicy),
                         NameOfParameter{});

TEST_P(Concurrency, ThreadsShareASocket) { expect_every_writer_whole(GetParam(), "thread-storm:30000"); }

TEST(ConcurrencyUnderNagle, NoStormDisturbsAStreamThatHasNoDeadline) {
  for (const char* storm : {"thread-storm:30000", "signal-storm:300", "fork-storm:30", "cancel-storm:20"})
    expect_every_writer_whole(kNagleIsEnough, storm, false);
}

TEST(ConcurrencyUnderNagle, NoStormLeavesItOnInASharedSocket) {
  for (const std::string storm : {"thread-storm:6000", "signal-storm:100", "fork-storm:30", "heir-storm:10"}) {
    Session session("auto", "connect:PORT set:nodelay:1 write-until-joined:10 " + storm + " fork:0 kernel:nodelay");
    session.peer().receive_all();
    const Result result = session.finish();
    EXPECT_THAT(result.out + result.err, testing::MatchesRegex("joined [0-9 ]+ nodelay=1")) << storm;
  }
}

TEST_P(Concurrency, ARivalInterruptsAStream) { expect_every_writer_whole(GetParam(), "rival-storm:1000"); }

TEST_P(Concurrency, AShutdownInAnotherThreadDropsNothingThatAWriteAccepted) {
  for (int round = 0; round < 100; ++round) {
    Session session(GetParam(), "connect:PORT shutdown-storm:" + std::to_string(500 + 10 * round));
    const std::size_t received = session.peer().receive_all();
    ASSERT_TRUE(ended_saying(session, std::to_string(received)));
  }
}

TEST_P(Concurrency, AHandlerWritesInTheMiddleOfAWrite) { expect_every_writer_whole(GetParam(), "signal-storm:1000"); }

TEST_P(Concurrency, AHandlerJumpsOutOfAWrite) { expect_every_writer_whole(GetParam(), "jump-storm:300"); }

TEST_P(Concurrency, AForkMeetsNoLockHeldAndRepeatsNoByte) { expect_every_writer_whole(GetParam(), "fork-storm:100"); }

TEST_P(Concurrency, ASocketPassesBetweenSharedAndPrivate) { expect_every_writer_whole(GetParam(), "heir-storm:100"); }

TEST_P(Concurrency, AWritingThreadIsCancelled) { expect_every_writer_whole(GetParam(), "cancel-storm:50"); }

/// Plays the supervisor of a job to which somebody attaches another policy every millisecond.
class RestlessSupervisor {
 public:
  [[nodiscard]] Launch launch() const {
    Launch launch;
    publisher_.announce(launch.environment);
    return launch;
  }

  void settle_on(const char* policy) {
    changer_ = {};
    publisher_.page()->publish_changes(ChangesText::of(policy));
  }

 private:
  void change_until(const std::stop_token& stop) const {
    constexpr std::array kChanges{"upload=1Gbit",
                                  "auto",
                                  "background,congestion=reno",
                                  "off",
                                  "bulk,idle_timeout=1h",
                                  "auto,max_rate=2Gbit,IP_TTL=9",
                                  "interactive,download=1Gbit"};
    for (std::size_t turn = 0; !stop.stop_requested(); ++turn) {
      publisher_.page()->publish_changes(ChangesText::of(kChanges.at(turn % kChanges.size())));
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  PagePublisher publisher_;
  std::jthread changer_{[this](const std::stop_token& stop) { change_until(stop); }};
};

TEST_P(Concurrency, ThePolicyChangesAllTheWhile) {
  const RestlessSupervisor supervisor;
  for (const char* storm : {"thread-storm:20000", "signal-storm:300", "jump-storm:100", "fork-storm:30",
                            "heir-storm:30", "cancel-storm:20"})
    expect_every_writer_whole(GetParam(), storm, true, supervisor.launch());
}

TEST(ConcurrencyOfChanges, TheLastOneLeavesNothingOfTheOthers) {
  RestlessSupervisor supervisor;
  Session session("auto",
                  "connect:PORT set:nodelay:1 set:rate:900000000 thread-storm:20000 pause write:1 sleep:300000 "
                  "kernel:rate kernel:congestion",
                  supervisor.launch());
  std::jthread reader([&peer = session.peer()] { peer.receive_all(); });
  EXPECT_THAT(session.line(), testing::MatchesRegex("[0-9 ]+"));
  session.await_pause();
  supervisor.settle_on("off,congestion=reno");
  session.resume();
  EXPECT_TRUE(ended_saying(session, "rate=900000000 congestion=reno"));
}

}  // namespace
}  // namespace nagle::test
