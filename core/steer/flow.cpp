#include "steer/flow.hpp"

#include <algorithm>
#include <utility>

namespace nagle {
namespace {

using namespace std::chrono_literals;

/// The kernel moves its estimate an eighth of the way to each sample, which at a low rate takes seconds. This gives the
/// mean of the samples that moved it from `before` to `after`.
Span unsmoothed(Span before, Span after, std::uint32_t samples) {
  double kept = 1;
  for (std::uint32_t sample = 0; sample < std::min(samples, 32U); ++sample) kept *= 7.0 / 8;
  return (after - before * kept) / (1 - kept);
}

/// Roughly, since the library has no libm.
double root_of(double count) {
  double root = 1;
  while (root * root * 1.2 < count) root *= 1.2;
  return root;
}

/// Moves an estimate by at most `factor`. Upward it may move a little more, so that it can leave zero.
Span toward_median(Span estimate, Span seen, double factor) {
  return seen > estimate ? std::min<Span>(seen, factor * estimate + (factor - 1) * 3ms) : estimate / factor;
}

double in_flight_of(const tcp_info& info) {
  const double unacknowledged =
      static_cast<double>(info.tcpi_bytes_sent - info.tcpi_bytes_retrans) - static_cast<double>(info.tcpi_bytes_acked);
  const double segments_gone = static_cast<double>(info.tcpi_sacked + info.tcpi_lost) - info.tcpi_retrans;
  return std::max(unacknowledged - segments_gone * info.tcpi_snd_mss, 0.0);
}

}  // namespace

Flow::Counters Flow::counters_of(const Sample& sample) const {
  const tcp_info& info = sample.info;
  if (end_ == End::receiver) {
    return {info.tcpi_bytes_received, info.tcpi_bytes_received, info.tcpi_data_segs_in, info.tcpi_rcv_rtt * 1us,
            info.tcpi_rcv_ooopack};
  }
  return {std::max<std::uint64_t>(sample.bytes_delivered() + info.tcpi_bytes_retrans, last_.delivered),
          std::max<std::uint64_t>(info.tcpi_bytes_sent - info.tcpi_bytes_retrans, last_.payload), info.tcpi_segs_in,
          sample.rtt(), sample.segments_lost()};
}

void Flow::advance(const Sample& sample) {
  const tcp_info& info = sample.info;
  const bool sends = end_ == End::sender;
  const Counters counters = counters_of(sample);
  step_ = {.time = sample.time,
           .length = step_.time == Time{} ? Span{} : sample.time - step_.time,
           .delivered = static_cast<double>(counters.delivered - last_.delivered),
           .last_delivery = step_.last_delivery,
           .payload = static_cast<double>(counters.payload - last_.payload)};
  if (step_.delivered > 0) {
    const Span ago = (sends ? info.tcpi_last_ack_recv : info.tcpi_last_data_recv) * 1ms;
    step_.last_delivery = sample.time - std::chrono::duration_cast<Duration>(std::min(ago, step_.length));
  }
  mss_ = sends ? info.tcpi_snd_mss : info.tcpi_advmss;
  update_rtt(sample, counters);
  unsent_ = sends ? info.tcpi_notsent_bytes : 0;
  in_flight_ = sends ? in_flight_of(info) : 0;
  min_rtt_ = sample.min_rtt();
  update_losses(counters);
  update_rate();
  last_ = counters;
}

void Flow::update_rtt(const Sample& sample, const Counters& counters) {
  if (rtt_ == Span{}) rtt_ = sample.rtt();
  // The ACK for a lone segment may have been delayed, and a receiver takes no sample from a small one.
  const bool is_stream = end_ == End::sender ? step_.delivered >= (unsent_ > 0 ? 1 : 2) * mss_
                                             : step_.delivered >= sample.info.tcpi_rcv_mss;
  const std::uint32_t samples = counters.segments_in - last_.segments_in;
  if (!is_stream || step_.delivered == 0 || samples == 0 || counters.smoothed_rtt == Span{}) return;
  step_.rtt_samples = samples;
  // From Linux 6.15, a receiver's estimate falls to a lower sample at once.
  const bool fell_at_once = end_ == End::receiver && counters.smoothed_rtt < last_.smoothed_rtt;
  const Span rtt = last_.smoothed_rtt == Span{} || fell_at_once
                       ? counters.smoothed_rtt
                       : std::max<Span>(unsmoothed(last_.smoothed_rtt, counters.smoothed_rtt, samples),
                                        std::min<Span>(sample.min_rtt(), counters.smoothed_rtt));
  update_jitter(rtt);
  rtt_ = rtt;
}

Span Flow::error_of_mean(double samples) const { return jitter_ / root_of(samples); }

/// Both figures move toward the median of how much a change differs from the one before. A queue that fills or drains
/// evenly does not count, and nor does a sudden step.
void Flow::update_jitter(Span rtt) {
  const Span change = rtt - rtt_;
  const double averaged = std::min(step_.rtt_samples, 16.0);  // the kernel's estimate remembers no more
  const Span jump = std::chrono::abs(change - std::exchange(rtt_change_, change));
  jitter_ = toward_median(jitter_, jump * root_of(averaged) / 1.65, 1.1);
  // The first rounds need a figure soon. Later it moves slowly, since it is to describe the link and not the moment.
  timed_steps_ = std::min(timed_steps_ + 1, kFirstSteps);
  unevenness_ = toward_median(unevenness_, jump, timed_steps_ < kFirstSteps ? 1.1 : 1.03);
}

/// Seconds count and not segments, since a pause or one burst can cause many retransmissions on a link that loses none.
void Flow::update_losses(const Counters& counters) {
  lossy_seconds_ /= 1 + step_.length / 10s;
  if (counters.losses <= last_.losses || step_.time - lossy_second_ < 1s) return;
  lossy_second_ = step_.time;
  ++lossy_seconds_;
}

/// A moving mean that starts afresh after a pause, so that it is right from a transfer's first step.
void Flow::update_rate() {
  const Span memory = std::max<Span>(300ms, 2 * rtt_);
  const bool has_paused = step_.payload == 0 && unsent_ == 0 && step_.time - step_.last_delivery > memory;
  const double kept = has_paused ? 0 : memory / (memory + step_.length);
  recent_payload_ = (recent_payload_ + (step_.length > Span{} ? step_.payload : 0)) * kept;
  recent_time_ = (recent_time_ + step_.length) * kept;
}

}  // namespace nagle
