#include "steer/base_delay.hpp"

#include <algorithm>

namespace nagle {
namespace {

using namespace std::chrono_literals;

Span length_of_dip(Span max_delay) { return std::max<Span>(160ms, 4 * max_delay); }

}  // namespace

void BaseDelay::advance(const Flow& flow, Span max_delay, Duration calendar, bool has_ceiling) {
  follow_down(flow, max_delay);
  const Duration period_length = 2s * (1 + static_cast<int>(length_of_dip(max_delay) / 300ms));
  const std::int64_t period = calendar / period_length;
  if (dip_ != Dip::none) {
    measure_dip(flow, max_delay);
  } else if (period != period_ && has_ceiling && flow.rate() > 0) {
    begin_dip(flow, max_delay);
  }
  period_ = period;
  least_ = std::min(least_, base_);
}

void BaseDelay::set_segment_time(const Flow& flow, Span segment_time) {
  segment_time_ = segment_time;
  // A transfer's first burst hides the base. It is the handshake's round trip, and the time that two segments take.
  if (dip_start_ == Time{}) base_ = std::min(base_, flow.min_rtt() + 2 * segment_time);
}

/// Between dips the base only falls, and by no more than is beyond the noise.
void BaseDelay::follow_down(const Flow& flow, Span max_delay) {
  recent_.add(flow);
  if (recent_.samples() < (flow.step().time - recent_start_ < 50ms ? 4 : 1)) return;
  const Span noise_margin =
      is_known() ? max_delay / 4 + std::max(segment_time_, 2 * flow.error_of_mean(recent_.samples())) : Span{};
  base_ = std::min(base_, recent_.value() + noise_margin);
  recent_ = {};
  recent_start_ = flow.step().time;
}

void BaseDelay::begin_dip(const Flow& flow, Span max_delay) {
  is_deep_ = is_in_doubt_ || flow.rtt() > base_ + 2 * (max_delay + std::max(segment_time_, flow.error_of_mean(1)));
  const Span draining = is_deep_ ? std::max<Span>(flow.rtt() - base_, 0ms) : Span{};
  dip_ = is_deep_ ? Dip::deep : Dip::slight;
  dip_start_ = flow.step().time;
  dip_length_ = length_of_dip(max_delay) + std::min<Span>(draining, 500ms);
  dip_shows_after_ = dip_length_ - length_of_dip(max_delay) * 0.55;
  base_before_ = base_;
  during_dip_ = {};
}

void BaseDelay::measure_dip(const Flow& flow, Span max_delay) {
  const Span since_start = flow.step().time - dip_start_;
  // When the packets that have just been timed were sent.
  const Span sent = since_start - flow.rtt();
  if (sent >= dip_shows_after_) during_dip_.add(flow);
  if (since_start >= dip_length_) dip_ = Dip::over;
  if (sent < dip_length_ - flow.step().length || dip_ != Dip::over) return;
  if (during_dip_.samples() == 0 && sent < dip_length_ + 500ms && flow.rate() > 0) return;
  dip_ = Dip::none;
  if (during_dip_.samples() == 0) return;
  const Span found = during_dip_.value();
  const Span noise = std::max(segment_time_, 2 * flow.error_of_mean(during_dip_.samples()));
  if (is_deep_ || anchor_ == Span::max()) anchor_ = is_deep_ ? found : base_before_;
  // Beside other traffic a slight dip drains only a part of this connection's queue, and the rest would add up.
  const bool has_crept = found > anchor_ + max_delay / 2 + noise;
  // A base that has fallen may have more queue under it.
  const bool has_fallen = !is_deep_ && found < base_before_ - max_delay - noise;
  is_in_doubt_ = has_crept || has_fallen;
  if (!has_crept) base_ = found;
  if (found < anchor_ - noise) anchor_ = found;
}

}  // namespace nagle
