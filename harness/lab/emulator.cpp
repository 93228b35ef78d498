#include "lab/emulator.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>

namespace nagle::lab {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// The longest that packets wait in a ring while the link is busy.
constexpr Time::duration kLongestNap = 2ms;

/// Packets that fall due closer together than this leave in one batch. Waking costs more than a packet does, so it
/// is as long as the round trip can hide.
Time::duration tick_for(Time::duration rtt) { return std::clamp<Time::duration>(rtt / 50, 200us, 1ms); }

/// Asks the scheduler to wake this thread on time. Each request is a help where it is granted, and none is needed.
void ask_for_prompt_wakeups() {
  prctl(PR_SET_TIMERSLACK, 1UL);
  // On Linux this is for the calling thread only. A low nice value would count only within its own session.
  const sched_param lowest{1};
  if (sched_setscheduler(0, SCHED_FIFO, &lowest) == 0) return;
  // From Linux 6.12 anyone may ask for short turns, which also come sooner. Older libcs lack the declaration.
  struct {
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime_ns, deadline_ns, period_ns;
  } attributes{sizeof attributes, SCHED_OTHER, 0, getpriority(PRIO_PROCESS, 0), 0, 300'000, 0, 0};
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

timespec time_until(Time time) {
  const auto left = std::max<std::chrono::nanoseconds>(time - Clock::now(), 0ns);
  return {static_cast<time_t>(left / 1s), static_cast<long>((left % 1s).count())};
}

}  // namespace

Emulator::Emulator(const Link& link, const char* near_device, const char* far_device)
    : one_way_(link.rtt / 2),
      tick_(tick_for(link.rtt)),
      near_{Port(near_device), Channel(link, 0)},
      far_{Port(far_device), Channel(link, 1)},
      punctuality_(link.rtt) {
  // The thread starts with signals blocked, which leaves them to the one that forwards them to the command.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  thread_ = std::thread([this] { run(); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

Punctuality Emulator::stop() {
  if (thread_.joinable()) {
    stopping_ = true;
    alarm_.writer.close();
    thread_.join();
    punctuality_.lost(near_.port.overruns() + far_.port.overruns());
  }
  return punctuality_;
}

void Emulator::run() {
  ask_for_prompt_wakeups();
  while (!stopping_) {
    const Time start = Clock::now();
    forward(near_, far_.port);
    forward(far_, near_.port);
    sleep(start);
  }
}

void Emulator::forward(Side& from, Port& to) {
  // The kernel stamps packets by the wall clock, which can be set at any moment: only their age is trusted.
  const auto wall_now = std::chrono::system_clock::now();
  const Time now = Clock::now();
  from.port.receive([&](std::span<const std::uint8_t> bytes, std::chrono::system_clock::time_point came) {
    from.clock = std::clamp<Time>(now - (wall_now - came), from.clock, Clock::now());
    from.outward.put(bytes, from.clock);
  });
  from.clock = std::max(from.clock, now);

  batch_.clear();
  while (std::optional<Packet> packet = from.outward.take(from.clock)) batch_.push_back(std::move(*packet));
  to.send(batch_);
  const Time sent = Clock::now();
  for (const Packet& packet : batch_) punctuality_.delivered(sent - packet.due);
}

void Emulator::sleep(Time last_pass) {
  std::array<pollfd, 3> watched{
      {{alarm_.reader.get(), POLLIN, 0}, {near_.port.descriptor(), POLLIN, 0}, {far_.port.descriptor(), POLLIN, 0}}};
  const Time next =
      std::min(near_.outward.next_event().value_or(Time::max()), far_.outward.next_event().value_or(Time::max()));
  if (next == Time::max()) {
    ppoll(watched.data(), watched.size(), nullptr, nullptr);
  } else if (one_way_ < tick_) {
    const timespec timeout = time_until(next);
    ppoll(watched.data(), watched.size(), &timeout, nullptr);
  } else {
    // A packet that comes meanwhile bears its time and is not due for `one_way_`, so it need not wake anyone.
    const timespec nap = time_until(std::clamp(next, last_pass + tick_, last_pass + std::min(one_way_, kLongestNap)));
    nanosleep(&nap, nullptr);
  }
}

}  // namespace nagle::lab
