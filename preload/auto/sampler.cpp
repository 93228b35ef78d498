#include "auto/sampler.hpp"

#include <new>

#include "coalesce/deadline.hpp"
#include "runtime/process.hpp"
#include "socket/enforce.hpp"
#include "socket/report.hpp"
#include "sys/kernel.hpp"
#include "tcp/option.hpp"

namespace nagle::adaptive {
namespace {

struct ControllerState {
  AutoController controller;
  Sample sample;  ///< the last; its options are read again only when they have changed
};

constinit SparseArray<ControllerState> states;

/// Whether neither the policy nor the program has claimed the key.
bool is_free(const Socket& socket, Key key) {
  if (key == Key::congestion && socket.has(Fact::own_congestion)) return false;
  if (key == Key::notsent_lowat && (socket.has(Fact::own_low_water) || !socket.is_private())) return false;
  // A push leaves the kernel's setting as it is, so it agrees with nagle=on.
  return socket.is_automatic(key) || (key == Key::nagle && socket.policy().is_on(key));
}

void carry_out(coalesce::PendingWrites& pending, int fd, const Decision& decision) {
  Socket& socket = pending.socket();
  if (!is_free(socket, decision.key)) return;
  const Option& option = option_of(decision.key);
  switch (decision.key) {
    case Key::nagle:
      return report::note(
          socket, fd, decision.value.is_set() ? "auto pushes each write: " : "auto stops pushing: ", decision.evidence);
    case Key::coalesce:
      if (decision.value.number != 0 && !coalesce::deadline::is_welcome())
        return report::note(socket, fd, "auto does not cork: its thread would count against a low RLIMIT_NPROC");
      pending.set_mode(static_cast<Coalesce>(decision.value.number), fd);
      [[fallthrough]];
    case Key::quickack:
    case Key::notsent_lowat:
      return report::applied(socket, fd, option, decision.value, decision.value, decision.evidence);
    default: return apply(socket, fd, option, decision.value, decision.evidence);
  }
}

/// Apart from its caller, so that the stack need not hold the copy while decisions are logged.
[[gnu::noinline]] std::optional<Sampler::News> refresh(Sample& sample, int fd) {
  const std::optional<Sample> fresh = read_counters(fd);
  if (!fresh) return std::nullopt;
  const Sampler::News news{.input = fresh->info.tcpi_data_segs_in != sample.info.tcpi_data_segs_in,
                           .delivery = fresh->info.tcpi_bytes_acked != sample.info.tcpi_bytes_acked};
  sample.time = fresh->time;
  sample.info = fresh->info;
  return news;
}

}  // namespace

void Sampler::reset() {
  modes_ = Modes{};
  started_ = false;
  options_known_ = false;
}

Sampler::News Sampler::sample(coalesce::PendingWrites& pending, int fd, const ProgramCalls& calls) {
  const SignalsBlocked so_that_no_jump_leaves_it_busy;
  if (busy_.exchange(true, std::memory_order_acquire)) return {};
  const Socket& socket = pending.socket();
  ControllerState* state = process::may_act() ? states.at(socket.index()) : nullptr;
  if (state != nullptr && !started_) new (state) ControllerState;
  started_ = started_ || state != nullptr;
  const std::optional<News> news = state != nullptr ? refresh(state->sample, fd) : std::nullopt;
  if (state != nullptr && news) {
    auto& [controller, sample] = *state;
    const bool distant = sample.min_rtt() >= kDistantPath;
    if (distant && !options_known_) {
      options_known_ = true;
      read_options(fd, sample);
    }
    controller.advance(sample, &calls, [&](const Decision& decision) {
      carry_out(pending, fd, decision);
      options_changed();
    });
    modes_ = Modes{.queue_limit_kib =
                       is_free(socket, Key::notsent_lowat) ? controller.unsent_queue().limit_kib() : std::uint16_t{},
                   .quickack = controller.stalls().wants_quickack(),
                   .quickack_needed = controller.stalls().needs_quickack(),
                   .push = is_free(socket, Key::nagle) && controller.stalls().wants_push(),
                   .distant = distant,
                   .backlog = sample.info.tcpi_notsent_bytes != 0};
  }
  busy_.store(false, std::memory_order_release);
  return news.value_or(News{});
}

}  // namespace nagle::adaptive
