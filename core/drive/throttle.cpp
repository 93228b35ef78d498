#include "drive/throttle.hpp"

#include <algorithm>
#include <utility>

#include "tcp/clamp.hpp"

namespace nagle::drive {
namespace {

constexpr const Option& kRate = option_of(Key::max_rate);

}  // namespace

Throttle::Throttle(const Settings& policy, std::int64_t found, bool is_shared)
    : source_(policy[Key::max_rate].is_set() ? Source::policy
              : is_shared                    ? Source::guess
                                             : Source::program),
      own_rate_(policy.number_or(Key::max_rate, found)),
      last_rate_(found) {}

bool Throttle::is_due(const Ceilings& ceilings, const Steering& steering, const Sample& sample) const {
  const auto differs = [](double one, double other, double ratio) {
    return one > other * ratio || other > one * ratio;
  };
  const bool receives = steering.receiving().step().delivered > 0;
  const bool sends = steering.sending().step().payload > 0 || steering.sending().unsent() > 0;
  if (receives && ceilings.window != kNoCeiling) return true;
  // The program, or another process that has the socket, has replaced the rate.
  const bool holds_rate = ceilings.rate != kNoCeiling || source_ == Source::policy;
  if (sends && holds_rate && sample.max_rate() != last_rate_) return true;
  return differs(ceilings.rate, in_force_.rate, sends ? 1.004 : 1.5) || differs(ceilings.window, in_force_.window, 1.5);
}

int Throttle::apply(DrivenSocket& socket, const Ceilings& ceilings) {
  const Ceilings before = std::exchange(in_force_, ceilings);
  const bool paces = std::min(before.rate, ceilings.rate) != kNoCeiling || source_ == Source::policy;
  const int rate_error = paces ? set_rate(socket, ceilings.rate) : 0;
  int window_error = 0;
  if (ceilings.window != kNoCeiling) {
    window_error = clamp_window(socket.fd(), static_cast<int>(std::min(ceilings.window, double{1 << 30})));
  } else if (before.window != kNoCeiling) {
    window_error = lift_window_clamp(socket.fd());
  }
  return rate_error != 0 ? rate_error : window_error;
}

void Throttle::program_set_rate(DrivenSocket& socket) {
  if (source_ != Source::policy) {
    source_ = Source::program;
    own_rate_ = last_rate_ = read_option(socket.fd(), kRate).number;
  }
  set_rate(socket, in_force_.rate);
}

int Throttle::set_rate(DrivenSocket& socket, double ceiling) {
  const std::int64_t found = read_option(socket.fd(), kRate).number;
  if (found != std::exchange(last_rate_, found)) {
    // On a shared socket it is the other process's steering, and so was the rate that came with the socket.
    if (source_ == Source::guess) own_rate_ = kUnlimited;
    if (source_ == Source::program && !socket.is_shared()) own_rate_ = found;
  }
  const double own = own_rate_ == kUnlimited ? kNoCeiling : static_cast<double>(own_rate_);
  const std::int64_t wanted = ceiling < own ? static_cast<std::int64_t>(ceiling) : own_rate_;
  if (wanted == found) return 0;
  const Outcome outcome = apply_option(socket.fd(), kRate, Value::of(wanted));
  last_rate_ = outcome.granted.number;
  return outcome.error;
}

}  // namespace nagle::drive
