// `nagle attach` on a job that runs, by what the receiver gets. The margins are wide; bench/ has the figures.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <iterator>

#include "support/steered_lab.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::Gt;
using testing::Lt;

class LiveChange : public testing::TestWithParam<SteeredCase>, public SteeredLab {
 protected:
  /// Gives each policy to a running job in turn, and returns the rate of the second and third second after each.
  /// The job then goes on for a while, since a download can take seven seconds to drain a full queue.
  [[nodiscard]] std::vector<double> rates_under(const std::string& start, const std::string& changes) const {
    const Result result =
        lab("rate=40Mbit,rtt=20ms,queue=400", fmt::format(R"sh(
      nagle -p {} {} stream.py {} record 100 2 & job=$!
      sleep 1.5
      for policy in {}; do
        start=$EPOCHREALTIME
        nagle attach -p $policy $job >&2
        sleep 2.8
        awk -v from="$start" '$1 > from + 1 && $1 <= from + 3 {{ bytes += $3 }} END {{ print bytes * 4e-6 }}' record
      done
      sleep 6
      kill $job)sh",
                                                          start, GetParam().launcher, GetParam().direction, changes));
    std::istringstream lines(result.out);
    return {std::istream_iterator<double>(lines), {}};
  }
};
INSTANTIATE_TEST_SUITE_P(, LiveChange,
                         testing::Values(SteeredCase{"LibraryUp", "up", ""}, SteeredCase{"LibraryDown", "down", ""},
                                         SteeredCase{"SupervisorUp", "up", "env -u LD_PRELOAD"},
                                         SteeredCase{"SupervisorDown", "down", "env -u LD_PRELOAD"}),
                         [](const auto& test) { return test.param.name; });

TEST_P(LiveChange, SetsRaisesAndLiftsALimitAndGoesToTheBackground) {
  const std::string key = std::string(GetParam().direction) + "load=";
  EXPECT_THAT(rates_under("congestion=cubic", fmt::format("{0}4Mbit {0}20Mbit {0}none background", key)),
              testing::ElementsAre(AllOf(Gt(2.5), Lt(5.5)), AllOf(Gt(15), Lt(24)), Gt(30), Gt(5)));
  EXPECT_LT(final_ping(), 70);
}

// The program never returns from its one call, so the library does not learn of any change.
class LongWrite : public testing::Test, public SteeredLab {};
TEST_F(LongWrite, IsSteeredByTheSupervisorAfterAChange) {
  write("send.py", R"(
import os, socket
peer = socket.create_connection(("lab", 9100))
peer.sendall(b"up record 0".ljust(64))
os.sendfile(peer.fileno(), os.open("sparse", os.O_RDONLY), 0, 1 << 30))");
  const Result result = lab("rate=40Mbit,rtt=20ms", R"sh(
    truncate -s 1G sparse
    nagle python3 send.py & sleep 1
    nagle attach -p upload=4Mbit $!; sleep 2.7; cp record limited
    nagle attach -p upload=none $!; sleep 2.7; cp record lifted
    kill $!)sh");
  ASSERT_EQ(result.status, 0) << result;
  EXPECT_THAT(final_rate("limited", 2), AllOf(Gt(2.5), Lt(5.5)));
  EXPECT_GT(final_rate("lifted", 2), 28);
}

using JobAdvice = LongWrite;
TEST_F(JobAdvice, StatusAdvisesACommandThatReachesAJob) {
  const Result result = lab(kHomeLine, R"sh(
    nagle -p congestion=cubic stream.py up record 100 & sleep 4
    $(nagle status --json - $! | jq -r '.connections[0].attach' | tee advice)
    sleep 5; kill $!)sh");
  EXPECT_THAT(read("advice"), ContainsRegex("^nagle attach -p background [0-9]+")) << result;
  EXPECT_LT(final_ping(), 70);
}

}  // namespace
}  // namespace nagle::test
