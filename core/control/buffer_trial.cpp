#include "control/buffer_trial.hpp"

#include "control/predicates.hpp"

namespace nagle {

void BufferTrial::advance(const Sample& sample, DecisionSink sink) {
  constexpr std::uint8_t kTrialWindows = 12;
  const bool sending = key_ == Key::sndbuf;
  const SocketBuffer& buffer = sending ? sample.send_buffer : sample.receive_buffer;
  if (tried_ ? !in_trial() : !buffer.fixed || sample.min_rtt() < kDistantPath) return;

  // Bytes arrive in bursts, a round trip apart, so a rate needs two of those.
  const std::uint64_t bytes = sending ? sample.bytes_delivered() : sample.info.tcpi_bytes_received;
  const std::chrono::duration<double> period = sample.time - window_start_;
  const bool window_ended = period >= 2 * sample.min_rtt();
  const bool measured = window_ended && window_start_ != Time{};
  const double per_rtt = measured ? static_cast<double>(bytes - bytes_at_start_) * (sample.min_rtt() / period) : 0;
  if (window_ended) {
    window_start_ = sample.time;
    bytes_at_start_ = bytes;
  }

  // The kernel doubles a size to allow for its own overhead, and may offer the peer only half of a receive buffer.
  if (!tried_) {
    const double unacknowledged = static_cast<double>(sample.info.tcpi_unacked) * sample.info.tcpi_snd_mss;
    const bool is_limit = sending ? fills_window(std::max(per_rtt, unacknowledged), buffer.size)
                                  : fills_window(per_rtt, buffer.size / 2.0);
    if (!is_limit || is_queued(sample.rtt(), sample.min_rtt())) return;
    tried_ = true;
    fixed_size_ = buffer.size;
    if (decide(sink, key_, Value::of(kAutotune), "a trial: the program's ", buffer.size / 2,
               " bytes are used up within a round trip of ", sample.min_rtt().count() / 1000, " ms")) {
      windows_left_ = kTrialWindows;
    }
  } else if (per_rtt > fixed_size_) {
    windows_left_ = 0;  // the program's size could not have carried that
  } else if (measured && --windows_left_ == 0) {
    decide(sink, key_, Value::of(fixed_size_ / 2), "a larger buffer did not raise the rate");
  }
}

void BufferTrial::abandon(DecisionSink sink) {
  if (std::exchange(windows_left_, 0) > 0) decide(sink, key_, Value::of(fixed_size_ / 2), "the trial is cut short");
}

}  // namespace nagle
