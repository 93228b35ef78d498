// `background`, `upload` and `download` on emulated links. The margins are wide; bench/ has the figures.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/background.hpp"

namespace nagle::test {
namespace {

using testing::AllOf;
using testing::Gt;
using testing::HasSubstr;
using testing::Lt;
using testing::Not;

// The slow tests have the other cases.
INSTANTIATE_TEST_SUITE_P(, Background, testing::Values(kLibraryUp), name_of_case);

TEST_P(Background, FillsTheLinkWithoutAQueueAndGivesWay) { expect_a_full_link_without_a_queue_and_giving_way(); }

class Limits : public testing::Test, public SteeredLab {};

TEST_F(Limits, HoldTheTotalOfBothDriversProcessesAndPassOnWhatOneLeaves) {
  const Result result = lab("rate=50Mbit,rtt=30ms", R"(
    nagle -p upload=8Mbit,download=6Mbit --json summary.json bash -c '
      for way in up down; do
        stream.py $way $way 7 2 &
        env -u LD_PRELOAD stream.py $way $way 7 &
        stream.py $way $way 2 3 &
      done; wait')");
  ASSERT_EQ(result.status, 0) << result;
  EXPECT_THAT(final_rate("up", 3), AllOf(Gt(6.8), Lt(9.2)));
  EXPECT_THAT(final_rate("down", 3), AllOf(Gt(5.1), Lt(6.9)));
  EXPECT_THAT(result.err, Not(HasSubstr("each connection")));
  const auto summary = nlohmann::json::parse(read("summary.json"));
  EXPECT_THAT(summary["changes"].dump(), HasSubstr(R"("key":"upload","value":"8Mbit")"));
}

TEST_F(Limits, HoldADownloadThatSshMakesUnderTheLibraryAlone) {
  const Result result = lab("rate=50Mbit,rtt=30ms", R"(
    head -c 3M /dev/urandom >data
    start=${EPOCHREALTIME/./}
    NAGLE_POLICY=download=8Mbit LD_PRELOAD=$LIBNAGLE rsync "lab:$PWD/data" copy
    cmp data copy
    echo $((${EPOCHREALTIME/./} - start)))");
  ASSERT_EQ(result.status, 0) << result;
  EXPECT_GT(std::stod(result.out) / 1e6, 2.8);
}

}  // namespace
}  // namespace nagle::test
