// Nagle's algorithm holds a small write until the last is acknowledged, and the peer delays that ACK in the hope of
// sending it with an answer. So a message in several writes can stall, whichever end sends it.
#pragma once

#include <cstdint>

#include "sys/clock.hpp"

namespace nagle::adaptive {

/// Linux delays an ACK by 40 ms at least, which a clock that counts timer ticks may show as 30. Others take up to 200.
constexpr bool may_be_delayed_ack(Duration pause) {
  return pause >= std::chrono::milliseconds{30} && pause <= std::chrono::milliseconds{500};
}

/// A delayed ACK, less the error of two clocks that count timer ticks.
inline constexpr std::chrono::milliseconds kLeastLateness{25};

/// A cure hides the stall that is its evidence, so it runs out after this long. One more stall then costs 1%.
inline constexpr std::chrono::seconds kCureTerm{4};

/// A longer run of writes is a stream, not a request.
inline constexpr std::uint8_t kLongestRequest = 32;

}  // namespace nagle::adaptive
