#include "control/unsent_queue.hpp"

#include <bit>

namespace nagle {
namespace {

using namespace std::chrono_literals;

/// The lower of two estimates, since either can be several times too high: the flight after a burst that the smoothed
/// round trip does not show yet, and the delivery rate when ACKs come in a bunch.
std::uint64_t sending_bytes_per_ms(const tcp_info& info) {
  const std::uint64_t in_flight =
      std::uint64_t{std::min(std::max(info.tcpi_unacked, 1U), info.tcpi_snd_cwnd)} * info.tcpi_snd_mss;
  return std::max<std::uint64_t>(
      std::min<std::uint64_t>(in_flight * 1000 / std::max(info.tcpi_rtt, 1U), info.tcpi_delivery_rate / 1000), 1);
}

}  // namespace

void UnsentQueue::advance(const Sample& sample, bool duplex, DecisionSink sink) {
  constexpr std::uint64_t kLeastKib = 16;
  constexpr std::uint64_t kMostKib = 4096;
  constexpr std::uint64_t kNoticeableMs = 10;  // a shorter backlog is worth more as a reserve for a busy program
  constexpr Duration kSilence = 10s;
  constexpr Duration kLastingFall = 1s;  // longer than a recovery, or bbr's pause to measure the round trip

  // A quarter of a millisecond of sending is time enough for the program to refill the queue.
  const std::uint64_t bytes_per_ms = sending_bytes_per_ms(sample.info);
  const auto fitting =
      static_cast<std::uint16_t>(std::bit_floor(std::clamp(bytes_per_ms / 4 / 1024, kLeastKib, kMostKib)));
  const std::uint32_t unsent = sample.info.tcpi_notsent_bytes;
  const bool talks = std::exchange(segments_in_, sample.info.tcpi_data_segs_in) != sample.info.tcpi_data_segs_in;
  const bool too_long = unsent > 0 && 4 * fitting <= limit_kib_;
  if (talks) last_talk_ = sample.time;
  if (!too_long) last_fit_ = sample.time;

  const auto set = [&](std::uint16_t kib, const auto&... evidence) {
    limit_kib_ = kib;
    decide(sink, Key::notsent_lowat, kib != 0 ? Value::of(kib * 1024) : Value{}, evidence...);
  };
  if (limit_kib_ == 0) {
    const std::uint64_t backlog_ms = unsent / bytes_per_ms;
    if (duplex && talks && backlog_ms >= kNoticeableMs && unsent >= 4096U * fitting)
      set(fitting, "the peer talks while ", unsent, " bytes (", backlog_ms, " ms) wait");
  } else if (sample.time - last_talk_ >= kSilence) {
    set(0, "the peer has been silent for ", kSilence / 1s, " s");
  } else if (fitting >= 4 * limit_kib_ || sample.time - last_fit_ >= kLastingFall) {
    set(fitting, "the rate has ", too_long ? "fallen" : "grown", " to ", bytes_per_ms / 125, " Mbit/s");
  }
}

}  // namespace nagle
