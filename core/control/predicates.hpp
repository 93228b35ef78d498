// What counts as a queue, as loss, as a full window and as a bulk mark. `auto` and the diagnosis both ask here.
#pragma once

#include <chrono>
#include <string_view>

#include "sys/text.hpp"

namespace nagle {

/// Whether packets wait somewhere on the path. The 2 ms allow for a peer that waits for a core.
constexpr bool is_queued(std::chrono::duration<double> rtt, std::chrono::duration<double> min_rtt) {
  return rtt > min_rtt * 1.4 + std::chrono::milliseconds{2};
}

/// Whether this share of lost segments can hold a sender back. Less does so on no path that ssh's window could fill.
constexpr bool is_lossy(double lost_share) { return lost_share >= 1.0 / 5000; }

/// Whether a buffer or a window of `size` bytes limits the bytes in flight. It is never quite full, since what has
/// arrived takes a while to be handed back.
constexpr bool fills_window(double in_flight, double size) { return size > 0 && in_flight >= 0.6 * size; }

/// Whether a congestion control keeps its rate when packets are lost at random.
constexpr bool tolerates_loss(std::string_view congestion) { return begins_with(congestion, "bbr"); }

/// Whether a TOS byte asks for less than ordinary service: lower effort, the old "maximise throughput" bit, or class 1,
/// which Wi-Fi maps to its background queue.
constexpr bool marks_as_bulk(int tos) {
  const int dscp = tos & 0xfc;
  return dscp == 0x04 || dscp == 0x08 || (dscp >= 0x20 && dscp < 0x40);
}

}  // namespace nagle
