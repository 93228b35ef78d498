#include "steer/throttle.hpp"

#include <algorithm>
#include <utility>

#include "sys/kernel.hpp"
#include "tcp/option.hpp"

namespace nagle {
namespace {

/// No whole number of kbit/s, kB/s or KiB/s leaves a Signature when divided by this.
constexpr std::int64_t kModulus = 250;
/// The highest rate that fits the option on every architecture.
constexpr double kHighestRate = 2e9;

int set_window(int fd, double window) {
  // The clamp cannot be removed, but one as large as the buffer has no effect.
  const int bytes = window == kNoCeiling ? kernel::get_option(fd, SOL_SOCKET, SO_RCVBUF).value_or(1 << 30)
                                         : static_cast<int>(std::min(window, double{1 << 30}));
  return kernel::set_option(fd, IPPROTO_TCP, TCP_WINDOW_CLAMP, bytes);
}

}  // namespace

Signature signature_of(std::int64_t pacing_rate) {
  for (const Signature signature : {Signature::plain, Signature::claim, Signature::other_claim}) {
    if (pacing_rate % kModulus == static_cast<int>(signature)) return signature;
  }
  return Signature::none;
}

bool Throttle::is_due(const Ceilings& ceilings, const Steering& steering) const {
  const auto differs = [](double one, double other, double ratio) {
    return one > other * ratio || other > one * ratio;
  };
  const bool receives = steering.receiving().step().delivered > 0;
  const bool sends = steering.sending().step().payload > 0 || steering.sending().unsent() > 0;
  if (receives && ceilings.window != kNoCeiling) return true;
  // A pacing rate that is not being kept has been replaced, by the program or by another process that has the socket.
  if (sends && steering.sending().rate() > 1.2 * ceilings.rate) return true;
  return differs(ceilings.rate, in_force_.rate, sends ? 1.004 : 1.5) || differs(ceilings.window, in_force_.window, 1.5);
}

int Throttle::apply(int fd, const Ceilings& ceilings, Signature signature) {
  const Ceilings before = std::exchange(in_force_, ceilings);
  const bool claimed = std::exchange(claims_, is_claim(signature));
  const bool paces = claimed || claims_ || std::min(before.rate, ceilings.rate) != kNoCeiling;
  const int rate_error = paces ? set_rate(fd, ceilings.rate, signature) : 0;
  const int window_error = std::min(before.window, ceilings.window) != kNoCeiling ? set_window(fd, ceilings.window) : 0;
  return rate_error != 0 ? rate_error : window_error;
}

void Throttle::restore_rate(int fd) {
  if (in_force_.rate > 0) set_rate(fd, in_force_.rate, Signature::plain);
}

int Throttle::set_rate(int fd, double rate, Signature signature) {
  const Option& option = option_of(Key::max_rate);
  const std::int64_t found = read_option(fd, option).number;
  if (signature_of(found) == Signature::none) own_rate_ = found;
  const double own = own_rate_ == kUnlimited ? kNoCeiling : static_cast<double>(own_rate_);
  std::int64_t wanted = own_rate_;
  if (rate < own || is_claim(signature)) {
    const auto lowest = static_cast<std::int64_t>(std::min({rate, own, rate == kNoCeiling ? kHighestRate : rate}));
    wanted = lowest - lowest % kModulus + static_cast<int>(signature);
  }
  return wanted == found ? 0 : apply_option(fd, option, Value::of(wanted)).error;
}

}  // namespace nagle
