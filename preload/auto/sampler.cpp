#include "auto/sampler.hpp"

#include <new>

#include "control/unsent_queue.hpp"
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
}

void Sampler::sample_if_due(Socket& socket, int fd) {
  // On a short path with no backlog, a sample could only show that nothing needs doing.
  const bool is_calm = !distant_ && !backlog_;
  const bool is_due = coarse_now() - last_sample_.get() >= (is_calm ? 128ms : 8ms);
  if (is_due) sample(socket, fd);
  const bool is_urgent = is_due ? backlog_ && (distant_ || duplex_) : !is_calm;
  until_look_ = is_urgent ? 4096 : UINT16_MAX;
}

bool Sampler::is_distant(Socket& socket, int fd) {
  if (last_sample_.get() == Time{}) sample(socket, fd);
  return distant_;
}

[[gnu::noinline]] void Sampler::sample(Socket& socket, int fd) {
  if (!process::may_act()) return;
  const SignalsBlocked so_that_no_jump_leaves_it_busy;
  Controllers* state = controllers.at(socket.index());
  if (state == nullptr || busy_.exchange(true, std::memory_order_acquire)) return;
  if (last_sample_.get() == Time{}) new (state) Controllers;
  last_sample_ = coarse_now();
  if (Sample& sample = state->sample; refresh(sample, fd)) {
    distant_ = sample.min_rtt() >= kDistantPath;
    backlog_ = sample.info.tcpi_notsent_bytes != 0;
    if (backlog_ && !any_backlog_) any_backlog_ = true;
    if (distant_ && !options_known_) {
      options_known_ = true;
      read_options(fd, sample);
    }
    OwnSocket own(socket, fd);
    if (drive::adapt(own, socket.policy(), state->path, sample)) options_changed();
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
