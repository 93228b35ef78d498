#include "auto/sampler.hpp"

#include <new>

#include "control/unsent_queue.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "socket/driven.hpp"

namespace nagle::adaptive {
namespace {

using namespace std::chrono_literals;

struct Controllers {
  AutoController path;
  UnsentQueue queue;
  Sample sample;  ///< the last; its options are read again only when they have changed
};

constinit SparseArray<Controllers> controllers;
constinit Verdicts verdicts;

/// Apart from its caller, so that the stack need not hold the copy while decisions are logged.
[[gnu::noinline]] bool refresh(Sample& sample, int fd) {
  const std::optional<Sample> fresh = read_counters(fd);
  if (!fresh) return false;
  sample.time = fresh->time;
  sample.info = fresh->info;
  return true;
}

}  // namespace

void Sampler::reset() {
  last_sample_ = Time{};
  until_look_ = UINT16_MAX;
  queue_limit_kib_ = 0;
  for (auto* flag : {&options_known_, &distant_, &backlog_, &duplex_}) *flag = false;
  forget_ceiling();
  looks_before_write_ = verdicts.any_needs_bbr(coarse_now());
}

void Sampler::restart_all_in_child() { verdicts.restart_in_child(); }

bool Sampler::forget_ceiling() {
  if (ceiling_kib_ == 0 || ceiling_kib_.exchange(0) == 0) return false;
  --ceilings_;
  return true;
}

void Sampler::lift_ceiling(int fd) {
  if (forget_ceiling()) apply_option(fd, option_of(Key::max_rate), Value::of(kUnlimited));
}

void Sampler::before_long_write(Socket& socket, int fd, std::size_t size) {
  constexpr std::uint64_t kLongestSeconds = 2;
  const std::uint64_t ceiling = std::uint64_t{ceiling_kib_} * 1024;
  if (ceiling == 0 || (size != 0 && size <= kLongestSeconds * ceiling) || !would_block(fd)) return;
  socket.set(Fact::unpaced);
  lift_ceiling(fd);
}

void Sampler::before_own_rate(Socket& socket, int fd) {
  socket.set(Fact::unpaced);
  // Another thread's sample may be about to set one. It has signals blocked, so it is not this thread's.
  FutexWord never_woken{0};
  for (int tries = 0; busy_ && tries < 100; ++tries) futex_wait(never_woken, 0, 1ms);
  lift_ceiling(fd);
}

void Sampler::change_policy(Socket& socket, int fd, const Settings& policy) {
  const Settings& before = socket.policy();
  const auto takes_over = [&](Key key) { return before.leaves_to_auto(key) && !policy.leaves_to_auto(key); };
  const bool ends_pacing = drive::leaves_rate_to_auto(before) && !drive::leaves_rate_to_auto(policy);
  const bool abandons =
      ends_pacing || takes_over(Key::congestion) || takes_over(Key::sndbuf) || takes_over(Key::rcvbuf);
  FutexWord never_woken{0};
  bool has_turn = !busy_.exchange(true);
  for (int tries = 0; !has_turn && tries < 100; ++tries, has_turn = !busy_.exchange(true))
    futex_wait(never_woken, 0, 1ms);
  if (abandons && has_turn && last_sample_.get() != Time{}) {
    OwnSocket own(socket, fd);
    drive::abandon_trials(own, before, controllers.find(socket.index())->path);
    if (takes_over(Key::congestion)) last_sample_ = Time{};  // so that the controllers start afresh
  }
  socket.set_policy(policy);
  if (abandons) lift_ceiling(fd);
  queue_limit_kib_ = 0;
  options_changed();
  if (has_turn) busy_.store(false, std::memory_order_release);
}

void Sampler::before_close(Socket& socket, int fd) {
  if (distant_ && looks_before_write_ && socket.is_private()) sample(socket, fd);
  lift_ceiling(fd);
}

// Whoever hands the socket on says so first and lifts the ceiling afterwards, so one of the two sees the other.
void Sampler::note_ceiling(const Socket& socket, int fd, double ceiling) {
  if (ceiling == kNoCeiling) {
    forget_ceiling();
    return;
  }
  ++ceilings_;
  if (ceiling_kib_.exchange(static_cast<std::uint32_t>(ceiling / 1024 + 1)) != 0) --ceilings_;
  if (!socket.may_be_paced()) lift_ceiling(fd);
}

void Sampler::sample_if_due(Socket& socket, int fd, std::size_t offered) {
  // On a short path with no backlog, a sample could only show that nothing needs doing.
  const bool is_calm = !distant_ && !backlog_;
  const bool is_due = coarse_now() - last_sample_.get() >= (is_calm ? 128ms : 8ms);
  if (is_due) sample(socket, fd, offered);
  const bool is_urgent = is_due ? backlog_ && (distant_ || duplex_) : !is_calm;
  until_look_ = is_urgent ? 4096 : UINT16_MAX;
}

bool Sampler::is_distant(Socket& socket, int fd) {
  if (last_sample_.get() == Time{}) sample(socket, fd);
  return distant_;
}

[[gnu::noinline]] void Sampler::sample(Socket& socket, int fd, std::size_t offered) {
  if (!process::may_act()) return;
  const SignalsBlocked so_that_no_jump_leaves_it_busy;
  Controllers* state = controllers.at(socket.index());
  if (state == nullptr || busy_.exchange(true)) return;
  if (last_sample_.get() == Time{}) new (state) Controllers;
  last_sample_ = coarse_now();
  if (Sample& sample = state->sample; refresh(sample, fd)) {
    sample.offered = static_cast<std::uint32_t>(std::min<std::size_t>(offered, INT32_MAX));
    distant_ = sample.min_rtt() >= kDistantPath;
    backlog_ = sample.info.tcpi_notsent_bytes != 0;
    if (backlog_ && !any_backlog_) any_backlog_ = true;
    looks_before_write_ = distant_ && (looks_before_write_ || backlog_);
    // Autotuning changes the send buffer's size unseen.
    const bool may_outgrow = std::uint64_t{sample.info.tcpi_snd_cwnd} * sample.info.tcpi_snd_mss >=
                                 std::max(BufferGrowth::kLeastCeiling, sample.send_buffer.size) &&
                             sample.info.tcpi_unacked > 0;
    if (distant_ && (!options_known_ || may_outgrow)) {
      options_known_ = true;
      read_options(fd, sample);
      if (sample.peer == Address{}) sample.peer = peer_endpoint(fd).value_or(Endpoint{}).address;
    }
    sample.bbr_rate = state->path.path().has_chosen_bbr() ? read_bbr_rate(fd) : 0;
    OwnSocket own(socket, fd);
    if (drive::adapt(own, socket.policy(), state->path, sample, verdicts)) options_changed();
    note_ceiling(socket, fd, state->path.path().ceiling());
    const bool may_shorten =
        socket.policy().leaves_to_auto(Key::notsent_lowat) && !socket.has(Fact::own_low_water) && socket.is_private();
    if (may_shorten) {
      state->queue.advance(sample, duplex_, [&own](const Decision& decision) {
        own.changed(option_of(decision.key), decision.value, decision.value, decision.evidence);
        return true;
      });
    }
    queue_limit_kib_ = may_shorten ? state->queue.limit_kib() : std::uint16_t{};
  }
  busy_.store(false, std::memory_order_release);
}

}  // namespace nagle::adaptive
