#include "steer/steering.hpp"

#include <algorithm>

namespace nagle {

using namespace std::chrono_literals;

void Steering::observe(const Sample& sample, const Settings& settings, Duration calendar) {
  sending_.advance(sample);
  receiving_.advance(sample);
  if (!settings.limits(Key::max_delay)) {
    sending_delay_ = receiving_delay_ = {};
    return;
  }
  const Span max_delay = settings[Key::max_delay].number * 1us;
  sending_delay_.advance(sending_, receiving_, max_delay, calendar);
  receiving_delay_.advance(receiving_, sending_, max_delay, calendar);
}

Ceilings Steering::decide(const Shares& shares) {
  Ceilings ceilings{sending_delay_.ceiling(), receiving_delay_.ceiling()};
  if (shares.upload) ceilings.rate = std::min(ceilings.rate, shares.upload->for_flow(sending_));
  if (shares.download)
    ceilings.window = std::min(ceilings.window, window_.advance(receiving_, shares.download->for_flow(receiving_)));
  return ceilings;
}

Ceilings Steering::lasting(const Settings& settings) const {
  Ceilings ceilings;
  // The tail of an upload goes at the best rate that the path has given, which builds no queue if the link is free.
  if (sending_delay_.ceiling() != kNoCeiling && !sending_delay_.gives_way() && sending_delay_.peak_rate() > 0)
    ceilings.rate = std::max(sending_delay_.ceiling(), sending_delay_.peak_rate());
  if (settings.limits(Key::upload))
    ceilings.rate = std::min(ceilings.rate, static_cast<double>(settings[Key::upload].number));
  return ceilings;
}

bool Steering::has_traffic() const {
  return sending_.step().delivered > 0 || sending_.unsent() > 0 || receiving_.step().delivered > 0;
}

bool Steering::is_busy() const {
  const auto is_bulk = [](const Flow& flow) { return flow.step().delivered >= flow.mss() || flow.unsent() > 0; };
  const bool has_ceiling = std::min(sending_delay_.ceiling(), receiving_delay_.ceiling()) != kNoCeiling;
  return has_traffic() && (has_ceiling || is_bulk(sending_) || is_bulk(receiving_));
}

}  // namespace nagle
