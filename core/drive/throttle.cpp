#include "drive/throttle.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "tcp/clamp.hpp"

namespace nagle::drive {
namespace {

constexpr const Option& kRate = option_of(Key::max_rate);

}  // namespace

Throttle::Throttle(const Settings& policy, std::int64_t found, bool is_shared)
    : has_max_rate_(policy[Key::max_rate].is_set()),
      own_rate_(policy.number_or(Key::max_rate, is_shared ? kUnlimited : found)),
      last_rate_(found) {
  if (is_shared && found != kUnlimited) in_force_.rate = static_cast<double>(found);
}

Ceilings Throttle::without_refused(Ceilings ceilings) const {
  if (rate_error_ != 0) ceilings.rate = kNoCeiling;
  if (window_error_ != 0) ceilings.window = kNoCeiling;
  return ceilings;
}

bool Throttle::is_due(Ceilings ceilings, const Steering& steering, const Sample& sample) const {
  ceilings = without_refused(ceilings);
  const auto differs = [](double one, double other, double ratio) {
    return one > other * ratio || other > one * ratio;
  };
  const bool receives = steering.receiving().step().delivered > 0;
  const bool sends = steering.sending().step().payload > 0 || steering.sending().unsent() > 0;
  if (receives && ceilings.window != kNoCeiling) return true;
  // The program, or another process that has the socket, has replaced the rate.
  const bool holds_rate = ceilings.rate != kNoCeiling || holds_max_rate();
  if (sends && holds_rate && sample.max_rate() != last_rate_) return true;
  return differs(ceilings.rate, in_force_.rate, sends ? 1.004 : 1.5) || differs(ceilings.window, in_force_.window, 1.5);
}

void Throttle::apply(DrivenSocket& socket, Ceilings ceilings) {
  ceilings = without_refused(ceilings);
  const bool paces = std::min(in_force_.rate, ceilings.rate) != kNoCeiling || holds_max_rate();
  const bool clamps = std::min(in_force_.window, ceilings.window) != kNoCeiling;
  if ((!paces && !clamps) || socket.fd() < 0) return;
  if (paces) rate_error_ = set_rate(socket, ceilings.rate);
  if (ceilings.window != kNoCeiling) {
    window_error_ = clamp_window(socket.fd(), static_cast<int>(std::min(ceilings.window, double{1 << 30})));
  } else if (clamps) {
    window_error_ = lift_window_clamp(socket.fd());
  }
  // Another thread may have closed the descriptor, which says nothing about the socket.
  if (rate_error_ == EBADF) rate_error_ = 0;
  if (window_error_ == EBADF) window_error_ = 0;
  in_force_ = without_refused(ceilings);
}

void Throttle::change_policy(const Settings& policy, std::int64_t own, std::int64_t found) {
  has_max_rate_ = policy[Key::max_rate].is_set();
  own_rate_ = policy.number_or(Key::max_rate, own);
  last_rate_ = found;
  // A rate that is too high must be replaced as well, which any ceiling in force brings about.
  in_force_.rate = found == own_rate_ ? kNoCeiling : static_cast<double>(found != kUnlimited ? found : INT64_MAX);
}

void Throttle::program_set_rate(DrivenSocket& socket) {
  if (!has_max_rate_) own_rate_ = last_rate_ = read_option(socket.fd(), kRate).number;
  set_rate(socket, in_force_.rate);
}

int Throttle::set_rate(DrivenSocket& socket, double ceiling) {
  const std::int64_t found = read_option(socket.fd(), kRate).number;
  // On a shared socket, a new rate is the other process's steering.
  if (found != std::exchange(last_rate_, found) && !has_max_rate_ && !socket.is_shared()) own_rate_ = found;
  const double own = own_rate_ == kUnlimited ? kNoCeiling : static_cast<double>(own_rate_);
  const std::int64_t wanted = ceiling < own ? static_cast<std::int64_t>(ceiling) : own_rate_;
  if (wanted == found) return 0;
  const Outcome outcome = apply_option(socket.fd(), kRate, Value::of(wanted));
  last_rate_ = outcome.granted.number;
  return outcome.error;
}

}  // namespace nagle::drive
