#include "sys/first_times.hpp"

#include <gtest/gtest.h>

namespace nagle {
namespace {

TEST(FirstTimes, TellsMoreEventsApartThanAWordHasBits) {
  constexpr std::size_t kEvents = 100;
  FirstTimes<kEvents> warned;
  for (std::size_t event = 0; event < kEvents; ++event) {
    EXPECT_TRUE(warned.is_first(event)) << event;
    EXPECT_FALSE(warned.is_first(event)) << event;
  }
}

}  // namespace
}  // namespace nagle
