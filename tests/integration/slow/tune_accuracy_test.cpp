// One run of the accuracy benchmark for each link, with the default budget.
#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {
namespace {

class TuneIsRightOn : public testing::TestWithParam<std::string> {};

TEST_P(TuneIsRightOn, Link) {
  const Result result =
      Scratch().sh(source_path("bench/run") + " tune 1 " + GetParam(), {{"NAGLE_BUILD", build_path("")}});
  EXPECT_EQ(result.status, 0) << result;
  EXPECT_THAT(result.out, testing::HasSubstr("| 1 of 1 |"));
}

INSTANTIATE_TEST_SUITE_P(Presets, TuneIsRightOn, testing::Values("wifi-qos", "lossy", "longfat", "dsl", "loopback"));

}  // namespace
}  // namespace nagle::test
