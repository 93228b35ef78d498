#include "drive/steerer.hpp"

#include <linux/sockios.h>

#include "policy/values.hpp"
#include "sys/kernel.hpp"

namespace nagle::drive {
namespace {

bool mostly_receives(const tcp_info& info) {
  return info.tcpi_bytes_received > 256 * 1024 && info.tcpi_bytes_received > 10 * info.tcpi_bytes_sent;
}

Word setting(const Settings& policy, Key key) {
  return Word::of(option_of(key).name, '=', print_value(option_of(key), policy[key]));
}

/// To two figures, since it is a measurement.
Word print_roughly(double rate) {
  std::int64_t unit = 1000;
  const auto bits = static_cast<std::int64_t>(rate * 8);
  while (bits / unit >= 100) unit *= 10;
  return print_rate(bits / unit * unit / 8);
}

std::optional<RateLimit> limit_of(const Settings& policy, Key key) {
  return policy.limits(key) ? std::optional{RateLimit(static_cast<double>(policy[key].number))} : std::nullopt;
}

std::optional<Share> share_alone(std::optional<RateLimit>& limit, const Flow& flow) {
  if (!limit) return std::nullopt;
  RateLimit::Load load;
  load.add(flow);
  limit->charge(flow);
  limit->advance(flow.step().time, load);
  return limit->share();
}

void tell_of_refusal(DrivenSocket& socket, const Settings& policy, Key key, int error) {
  if (error == 0 || !policy.limits(key)) return;
  socket.refused(key);
  socket.warn(key, [&] {
    return Message::of(setting(policy, key),
                       " cannot be held: the kernel refuses a pacing rate or a window for this kind of socket (",
                       kernel::describe(error), ')');
  });
}

}  // namespace

Steerer::Steerer(const Settings& policy, const Throttle& throttle, WindowClamp clamp)
    : upload_(limit_of(policy, Key::upload)),
      download_(limit_of(policy, Key::download)),
      throttle_(throttle),
      clamp_(clamp) {}

void Steerer::step(DrivenSocket& socket, const Settings& policy, const Sample& sample, const Shares& shares) {
  steering_.observe(sample, policy, read_clock(CLOCK_REALTIME).time_since_epoch());
  shares_ = shares;
  const Shares alone{share_alone(upload_, steering_.sending()), share_alone(download_, steering_.receiving())};
  Ceilings ceilings = steering_.decide(
      {shares.upload ? shares.upload : alone.upload, shares.download ? shares.download : alone.download});
  if (clamp_ != WindowClamp::works) ceilings.window = kNoCeiling;
  warn_of_shortcomings(socket, policy, sample);
  if (throttle_.is_due(ceilings, steering_, sample)) throttle_.apply(socket, ceilings);
  tell_of_refusal(socket, policy, Key::upload, throttle_.rate_error());
  tell_of_refusal(socket, policy, Key::download, throttle_.window_error());
  tell_of_refusal(socket, policy, Key::max_delay,
                  mostly_receives(sample.info) ? throttle_.window_error() : throttle_.rate_error());
}

void Steerer::warn_of_shortcomings(DrivenSocket& socket, const Settings& policy, const Sample& sample) const {
  const bool watches_download = policy.limits(Key::max_delay) && mostly_receives(sample.info);
  if (clamp_ != WindowClamp::works) {
    if (!download_ && !watches_download) return;
    if (download_) socket.refused(Key::download);
    if (watches_download) socket.refused(Key::max_delay);
    const Key key = download_ ? Key::download : Key::max_delay;
    socket.warn(key, [&] {
      return Message::of(setting(policy, key), " cannot slow a download here: ", explain_clamp(clamp_), "; give ",
                         download_ ? "upload=" : "it", " to the sender, or use a newer kernel");
    });
  } else if (download_ && !shares_.download && download_->is_exceeded()) {
    socket.warn(Key::download, [this] { return explain_excess(*download_); });
  } else if (watches_download && (sample.info.tcpi_options & TCPI_OPT_TIMESTAMPS) == 0) {
    socket.warn(Key::max_delay, [&] {
      return Message::of(setting(policy, Key::max_delay), " cannot see the delay of this download, since one end has ",
                         "TCP timestamps off; give download= a rate instead");
    });
  }
}

void Steerer::leave(DrivenSocket& socket, const Settings& policy) {
  Ceilings lasting = steering_.lasting(policy);
  // What is still to be sent counts against the total.
  if (shares_.upload && kernel::queued(socket.fd(), SIOCOUTQNSD) != 0)
    lasting.rate = std::min(lasting.rate, shares_.upload->for_flow(steering_.sending()));
  throttle_.apply(socket, lasting);
}

void watch_max_rate(DrivenSocket& socket, const Settings& policy, const Sample& sample) {
  if (!policy.limits(Key::max_rate) || policy[Key::download].state != Value::State::unset ||
      !mostly_receives(sample.info)) {
    return;
  }
  socket.warn(Key::max_rate, [&] {
    return Message::of(setting(policy, Key::max_rate), " limits only what is sent, and this connection mostly ",
                       "receives; use download=", print_value(option_of(Key::max_rate), policy[Key::max_rate]));
  });
}

Message explain_excess(const RateLimit& download) {
  return Message::of("download=", print_rate(static_cast<std::int64_t>(download.limit())),
                     " cannot be held: over so short a round trip, even the smallest receive window lets ",
                     print_roughly(download.load().total_rate), " through; limit the sender, with upload= there");
}

}  // namespace nagle::drive
