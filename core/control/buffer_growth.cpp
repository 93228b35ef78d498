#include "control/buffer_growth.hpp"

#include "control/predicates.hpp"

namespace nagle {

void BufferGrowth::advance(const Sample& sample, DecisionSink sink) {
  constexpr std::uint32_t kLargest = 64 << 20;  // 1 Gbit/s at 300 ms
  constexpr std::uint8_t kTrialWindows = 24;
  const std::uint32_t size = sample.send_buffer.size;
  const Span period = sample.time - window_start_;
  if (is_over_ || size < kLeastCeiling || sample.min_rtt() < kDistantPath || period < 2 * sample.min_rtt()) return;

  window_start_ = sample.time;
  const std::uint64_t bytes = sample.bytes_delivered();
  const double per_rtt =
      static_cast<double>(bytes - std::exchange(bytes_at_start_, bytes)) * (sample.min_rtt() / period);
  if (std::exchange(size_at_start_, size) != size) return;

  if (per_rtt > 0.9 * autotuned_size_) windows_left_ = 0;  // autotuning could not have carried that
  if (windows_left_ > 0) {
    is_over_ = --windows_left_ == 0;
    if (is_over_) decide(sink, Key::sndbuf, Value::of(kAutotune), "a larger buffer did not raise the rate");
    return;
  }
  // A writer wakes only when a third of the buffer is free, so three quarters is about all that it carries.
  const double congestion_window = static_cast<double>(sample.info.tcpi_snd_cwnd) * sample.info.tcpi_snd_mss;
  const bool is_limit = fills_window(per_rtt, 0.75 * size) && congestion_window >= size;
  if ((sample.send_buffer.fixed && !has_grown()) || !is_limit || is_queued(sample.rtt(), sample.min_rtt())) return;
  // The kernel doubles the size that it is asked for.
  Decision larger{Key::sndbuf, Value::of(size), {}, /*is_optional=*/true};
  larger.evidence.add("its ", size, " bytes are used up within a round trip, and autotuning goes no further");
  is_over_ = 2 * size > kLargest || !sink(larger);
  if (is_over_ || has_grown()) return;
  autotuned_size_ = size;
  windows_left_ = kTrialWindows;
}

}  // namespace nagle
