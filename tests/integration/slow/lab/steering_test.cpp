// `background`, `upload` and `download` on emulated links. The margins are wide; bench/ has the figures.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/background.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::Gt;
using testing::HasSubstr;
using testing::Lt;

// The quick tests have the fourth case.
INSTANTIATE_TEST_SUITE_P(, Background, testing::Values(kLibraryDown, kSupervisorUp, kSupervisorDown), name_of_case);

TEST_P(Background, FillsTheLinkWithoutAQueueAndGivesWay) { expect_a_full_link_without_a_queue_and_giving_way(); }

class BackgroundOnARadio : public Background {};
INSTANTIATE_TEST_SUITE_P(, BackgroundOnARadio,
                         testing::Values(kLibraryUp, kLibraryDown, kSupervisorUp, kSupervisorDown), name_of_case);

// The rate depends on how a run meets the radio's pauses. So this is the median of three, side by side.
TEST_P(BackgroundOnARadio, KeepsItBusy) {
  const Result result = sh(fmt::format(R"(
    cp "$STREAM" .; PATH=$PATH:$PWD
    seq 3 | xargs -P 3 -I SEED nagle lab --link rate=16Mbit,rtt=40ms,queue=300,pause=15ms,seed=SEED \
      --far 'stream.py serve' -- env {} stream.py {} own.SEED 14)",
                                       GetParam().launcher, GetParam().direction),
                           {{"STREAM", source_path("tests/programs/stream.py")}});
  ASSERT_EQ(result.status, 0) << result;
  std::array rates{final_rate("own.1", 8), final_rate("own.2", 8), final_rate("own.3", 8)};
  std::ranges::sort(rates);
  EXPECT_GT(rates[1], 9.5);
}

class QuietConnection : public testing::Test, public SteeredLab {
 protected:
  /// `program` is Python, to which `peer` is a connection whose far end records its arrivals in the file `own`.
  void write_client(const std::string& program) const {
    write("client.py", R"(
import socket, time
peer = socket.create_connection(("lab", 9100))
peer.sendall(b"up own 0".ljust(64))
)" + program);
  }
};

TEST_F(QuietConnection, IsSteeredThroughOneLongWriteAfterItHasRested) {
  write_client("peer.sendall(bytes(20000)); time.sleep(8); peer.sendall(bytes(30_000_000))");
  const Result result = lab(kHomeLine, R"(
    NAGLE_POLICY=background LD_PRELOAD=$LIBNAGLE python3 client.py &
    sleep 15; cp ping ping.busy; cp own busy; mv ping.busy ping)");
  ASSERT_EQ(result.status, 0) << result;
  EXPECT_GT(final_rate("busy", 3), 10);
  EXPECT_LT(final_ping(), 50);
}

TEST_F(QuietConnection, LosesItsCeilingOnceTheNeighbourHasGone) {
  write_client(R"(
start, rates = time.monotonic(), []
# A stall of the machine looks like a queue, and renews the ceiling.
while (age := time.monotonic() - start) < 8 or (age < 45 and rates[-1] != rates[0]):
    peer.sendall(bytes(20000 if age < 4 else 1000))
    rates.append(peer.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 120)[112:])
    time.sleep(0.1)
unlimited = rates[0]
print(rates.count(unlimited) < len(rates), rates[-1] == unlimited, end="")
)");
  const Result result = lab(kHomeLine, R"(
    (sleep 1; stream.py up neighbour 4) &
    NAGLE_POLICY=background LD_PRELOAD=$LIBNAGLE python3 client.py)");
  EXPECT_EQ(result.out, "True True") << result;
}

class Limits : public testing::Test, public SteeredLab {};

TEST_F(Limits, HoldATotalWhereNoSocketMayBeBorrowed) {
  const Result result =
      lab("rate=50Mbit,rtt=20ms", "other_kernel no-borrowing nagle -p upload=8Mbit stream.py up up 5 4");
  EXPECT_THAT(final_rate("up", 3), AllOf(Gt(6.8), Lt(9.2)));
  EXPECT_EQ(result.err.find("nagle:"), result.err.find("nagle: warning: the emulated link")) << result;
}

TEST_F(Limits, SayOnceThatTheSmallestWindowIsTooMuch) {
  for (const std::string launcher : {"nagle run -p download=1Mbit --", "nagle -p download=1Mbit"}) {
    const Result result = lab("rate=100Mbit,rtt=1ms", launcher + " stream.py down own 4");
    EXPECT_THAT(result.err, ContainsRegex("download=1Mbit cannot be held.* lets [0-9.]+[kM]bit through"));
    EXPECT_EQ(result.err.find("cannot be held"), result.err.rfind("cannot be held")) << result;
  }
}

TEST_F(Limits, AreTakenBackByASupervisorThatEnds) {
  const Result result = lab("rate=20Mbit,rtt=20ms", R"(
    nagle -p upload=2Mbit,download=2Mbit bash -c '
      for way in up down; do env -u LD_PRELOAD stream.py $way $way 6 & done
      until [ -s up ] && [ -s down ]; do sleep 0.1; done; sleep 2'
    cp up up.limited; cp down down.limited; sleep 3)");
  ASSERT_EQ(result.status, 0) << result;
  EXPECT_LT(final_rate("up.limited", 1), 3);
  EXPECT_LT(final_rate("down.limited", 1), 3);
  EXPECT_GT(final_rate("up", 1), 6);
  EXPECT_GT(final_rate("down", 1), 6);
}

TEST_F(Limits, PassToTheLibraryWhenTheSupervisorIsKilled) {
  const Result result = lab("rate=50Mbit,rtt=20ms", R"(
    nagle -p upload=8Mbit stream.py up up 10 4 &
    until [ -s up ]; do sleep 0.1; done; sleep 2
    cp up supervised; kill -KILL $!; sleep 6)");
  EXPECT_LT(final_rate("supervised", 1), 10);
  EXPECT_THAT(final_rate("up", 1), AllOf(Gt(20), Lt(38))) << result;
  EXPECT_THAT(result.err, HasSubstr("holds for each connection"));
}

}  // namespace
}  // namespace nagle::test
