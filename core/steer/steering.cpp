#include "steer/steering.hpp"

#include <algorithm>

#include "policy/values.hpp"
#include "sys/kernel.hpp"

namespace nagle {
namespace {

using namespace std::chrono_literals;

bool mostly_receives(const tcp_info& info) {
  return info.tcpi_bytes_received > 256 * 1024 && info.tcpi_bytes_received > 10 * info.tcpi_bytes_sent;
}

/// To two figures, since it is a measurement.
Word print_roughly(double rate) {
  std::int64_t unit = 1000;
  const auto bits = static_cast<std::int64_t>(rate * 8);
  while (bits / unit >= 100) unit *= 10;
  return print_rate(bits / unit * unit / 8);
}

}  // namespace

void Steering::observe(const Sample& sample, const Settings& settings, RateLimits limits, Duration calendar) {
  sending_.advance(sample);
  receiving_.advance(sample);
  if (limits.upload != nullptr) limits.upload->charge(sending_);
  if (limits.download != nullptr) limits.download->charge(receiving_);
  if (!settings.limits(Key::max_delay)) {
    sending_delay_ = receiving_delay_ = {};
    return;
  }
  const Span max_delay = settings[Key::max_delay].number * 1us;
  sending_delay_.advance(sending_, receiving_, max_delay, calendar);
  receiving_delay_.advance(receiving_, sending_, max_delay, calendar);
}

Ceilings Steering::decide(RateLimits limits) {
  Ceilings ceilings{sending_delay_.ceiling(), receiving_delay_.ceiling()};
  if (limits.upload != nullptr) ceilings.rate = std::min(ceilings.rate, limits.upload->share_of(sending_));
  if (limits.download != nullptr)
    ceilings.window = std::min(ceilings.window, window_.advance(receiving_, limits.download->share_of(receiving_)));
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

Message refusal_of(Key key, const Settings& settings, int error) {
  return Message::of(option_of(key).name, '=', print_value(option_of(key), settings[key]),
                     " cannot be held: the kernel refuses a pacing rate or a window for this kind of socket (",
                     kernel::describe(error), ')');
}

std::optional<Shortcoming> shortcoming_of(const Sample& sample, const Settings& settings, const RateLimit* download) {
  const auto setting = [&settings](Key key) {
    return Word::of(option_of(key).name, '=', print_value(option_of(key), settings[key]));
  };
  if (download != nullptr && download->is_exceeded()) {
    return Shortcoming{Key::download, Message::of(setting(Key::download),
                                                  " cannot be held: over so short a round trip, even the smallest ",
                                                  "receive window lets ", print_roughly(download->load().total_rate),
                                                  " through; limit the sender, with upload= there")};
  }
  if (!mostly_receives(sample.info)) return std::nullopt;
  if (settings.limits(Key::max_rate) && settings[Key::download].state == Value::State::unset) {
    return Shortcoming{
        Key::max_rate,
        Message::of(setting(Key::max_rate), " limits only what is sent, and this connection mostly ",
                    "receives; use download=", print_value(option_of(Key::max_rate), settings[Key::max_rate]))};
  }
  if (settings.limits(Key::max_delay) && (sample.info.tcpi_options & TCPI_OPT_TIMESTAMPS) == 0) {
    return Shortcoming{Key::max_delay, Message::of(setting(Key::max_delay),
                                                   " cannot see the delay of this download, since one end has ",
                                                   "TCP timestamps off; give download= a rate instead")};
  }
  return std::nullopt;
}

}  // namespace nagle
