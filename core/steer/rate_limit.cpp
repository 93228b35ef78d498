#include "steer/rate_limit.hpp"

#include <algorithm>

namespace nagle {

using namespace std::chrono_literals;

void RateLimit::Load::add(const Flow& flow) {
  ++connections;
  if (flow.rate() == 0) return;
  total_rate += flow.rate();
  highest_rate = std::max(highest_rate, flow.rate());
  longest_rtt = std::max(longest_rtt, flow.rtt());
  burst += 2 * flow.mss();
}

void RateLimit::advance(Time time, const Load& load) {
  constexpr double kMostExcess = 0.1;
  // The kernel waits out a packet's time at the rate at which it left, so a rate near nothing would stall for seconds.
  constexpr double kLeastShare = 0.5;
  // Paying back more would leave the next ten seconds more than 5% short.
  constexpr Span kMostDebt = 250ms;
  const Span elapsed = time_ == Time{} ? Span{} : time - time_;
  time_ = time;
  load_ = load;
  // A change shows a round trip later, so a quicker answer would swing. Nor must it answer each burst.
  const Span payback = std::clamp<Span>(std::max(4 * load.longest_rtt, Span(10 * load.burst / limit_)), 500ms, 2s);
  debt_ = std::clamp<Span>(debt_ - elapsed, -kMostExcess * payback, kMostDebt);
  const double allowed = limit_ * std::max(1 - debt_ / payback, kLeastShare);
  share_ = load.highest_rate > 0 ? allowed * load.highest_rate / load.total_rate : allowed;
  exceeded_for_ = debt_ > 0.8 * kMostDebt && load.total_rate > 1.05 * limit_ ? exceeded_for_ + elapsed : Span{};
}

bool RateLimit::is_overrun() const { return debt_ > 30ms && load_.total_rate > 1.1 * limit_ && !is_exceeded(); }

bool RateLimit::is_exceeded() const { return exceeded_for_ > 2s; }

double WindowForRate::advance(const Flow& flow, double rate) {
  const auto window = [&] { return rate * flow.rtt().count() * correction_; };
  const Flow::Step& step = flow.step();
  const Span settling = std::max<Span>(1s, 8 * flow.rtt());
  if (flow.rate() > 0 && step.length > Span{}) {
    // Far below the rate, the sender is the limit, and a wider window would only let its next burst through.
    const double error = flow.rate() < rate / 4
                             ? 1 / correction_ - 1
                             : (rate - step.payload / step.length.count()) / std::max(rate, flow.rate());
    if (error > 0 || window() > flow.mss())
      correction_ = std::clamp(correction_ * (1 + error * std::min(step.length / settling, 0.1)), 1.0 / 16, 3.0);
  }
  return std::max(window(), flow.mss());
}

}  // namespace nagle
