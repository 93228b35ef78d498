// `background` in each direction and under each owner, for the quick tests and the slow ones.
#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "support/steered_lab.hpp"

namespace nagle::test {

inline constexpr SteeredCase kLibraryUp{"LibraryUp", "up", "NAGLE_POLICY=background LD_PRELOAD=$LIBNAGLE"};
inline constexpr SteeredCase kLibraryDown{"LibraryDown", "down", "NAGLE_POLICY=background LD_PRELOAD=$LIBNAGLE"};
inline constexpr SteeredCase kSupervisorUp{"SupervisorUp", "up", "nagle -p background env -u LD_PRELOAD"};
inline constexpr SteeredCase kSupervisorDown{"SupervisorDown", "down", "nagle -p background env -u LD_PRELOAD"};

inline std::string name_of_case(const testing::TestParamInfo<SteeredCase>& test) { return test.param.name; }

class Background : public testing::TestWithParam<SteeredCase>, public SteeredLab {
 protected:
  void expect_a_full_link_without_a_queue_and_giving_way() const {
    const Result result = lab(
        kHomeLine, fmt::format(R"(
      {launcher} stream.py {direction} own 12 &
      until [ -s own ]; do sleep 0.1; done
      sleep 5; cp own alone; cp ping ping.alone
      stream.py {direction} neighbour 5
      mv ping.alone ping)",
                               fmt::arg("launcher", GetParam().launcher), fmt::arg("direction", GetParam().direction)));
    ASSERT_EQ(result.status, 0) << result;
    EXPECT_GT(final_rate("alone", 3), 10);
    EXPECT_LT(final_ping(), 50);
    EXPECT_GT(final_rate("neighbour", 2), 12);
  }
};

}  // namespace nagle::test
