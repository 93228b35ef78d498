// When `idle_timeout` holds a connection to be idle.
#include "drive/idle_watch.hpp"

#include <gtest/gtest.h>

#include <functional>

namespace nagle {
namespace {

using namespace std::chrono_literals;

/// The first of 30 seconds at which a limit of 10 expires, or 0. `at` shapes each second's sample.
int expiry(
    TcpState state, const std::function<void(int, Sample&)>& at = [](int, Sample&) {}) {
  drive::IdleWatch watch;
  Sample sample;
  sample.info.tcpi_state = static_cast<std::uint8_t>(state);
  for (int second = 1; second <= 30; ++second) {
    sample.time = Time{} + second * 1s;
    at(second, sample);
    if (watch.has_expired(sample, 10s)) return second;
  }
  return 0;
}

TEST(IdleWatch, CountsFromTheLastByteInEitherDirection) {
  EXPECT_EQ(expiry(TcpState::established), 11);
  EXPECT_EQ(expiry(TcpState::fin_wait2), 11);
  EXPECT_EQ(
      expiry(TcpState::established, [](int second, Sample& sample) { sample.info.tcpi_bytes_received += second == 8; }),
      18);
  EXPECT_EQ(expiry(TcpState::established,
                   [](int second, Sample& sample) { sample.info.tcpi_bytes_acked += second % 9 == 0; }),
            0);
}

TEST(IdleWatch, WritesThatOnlyPileUpAreNoProgress) {
  EXPECT_EQ(expiry(TcpState::established, [](int, Sample& sample) { sample.info.tcpi_notsent_bytes += 100; }), 11);
}

TEST(IdleWatch, AReadersOwnPauseDoesNotCount) {
  EXPECT_EQ(expiry(TcpState::established, [](int second, Sample& sample) { sample.unread = second < 15 ? 1000 : 0; }),
            25);
}

TEST(IdleWatch, NorDoesOurOwnPacingUnlessThePeersWindowIsShut) {
  for (const std::uint32_t window : {65536U, 0U}) {
    const auto paced = [window](int, Sample& sample) {
      sample.info.tcpi_max_pacing_rate = 1000;
      sample.info.tcpi_notsent_bytes = 100'000;
      sample.info.tcpi_snd_wnd = window;
    };
    EXPECT_EQ(expiry(TcpState::established, paced), window != 0 ? 0 : 11);
  }
}

TEST(IdleWatch, LeavesAHandshakeAndAStreamThatHasEnded) {
  EXPECT_EQ(expiry(TcpState::syn_sent), 0);
  EXPECT_EQ(expiry(TcpState::close_wait), 0);
  EXPECT_EQ(expiry(TcpState::close_wait, [](int, Sample& sample) { sample.info.tcpi_unacked = 1; }), 11);
}

}  // namespace
}  // namespace nagle
