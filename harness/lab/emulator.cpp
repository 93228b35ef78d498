#include "lab/emulator.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>

#include "support/format.hpp"

namespace nagle::lab {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// The longest that packets wait in a ring while the link is busy.
constexpr Time::duration kLongestSleep = 2ms;

/// Packets that fall due closer together than this leave in one batch. A wake-up costs more than a packet, so
/// the tick is as long as it can be without showing in the round trip.
Time::duration tick_for(Time::duration rtt) { return std::clamp<Time::duration>(rtt / 50, 200us, 1ms); }

/// Asks the scheduler to wake this thread on time. Any of these requests may be refused.
void ask_for_prompt_wakeups() {
  prctl(PR_SET_TIMERSLACK, 1UL);
  // On Linux this is for the calling thread only. A low nice value would count only within its own session.
  const sched_param lowest{1};
  if (sched_setscheduler(0, SCHED_FIFO, &lowest) == 0) return;
  // From Linux 6.12 anyone may ask for a short time slice, and is then run sooner. Old libcs lack the struct.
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

void EmulatorErrors::set_round_trip(std::chrono::microseconds rtt) { tolerance = std::max(rtt / 20, 1000us); }

void EmulatorErrors::count_delivery(std::chrono::nanoseconds after_due) {
  ++delivered;
  if (after_due > tolerance) ++late;
  worst = std::max(worst, after_due);
}

std::optional<std::string> EmulatorErrors::warning() const {
  // One delay by the scheduler during a short login is more than 5% of its packets, and means nothing.
  const bool often_late = late > 20 && late * 20 > delivered;
  if (!often_late && lost == 0) return std::nullopt;
  std::string evidence;
  if (often_late) {
    evidence = fmt::format("{}% of packets were over {} late (at worst {}){}", late * 100 / delivered,
                           format_time(tolerance), format_time(worst), lost > 0 ? ", and " : "");
  }
  if (lost > 0) evidence += fmt::format("it lost {} packets that the link should have carried", lost);
  return fmt::format("the emulated link could not keep up: {}; use a lower rate or an idler machine", evidence);
}

Emulator::Emulator(Schedule schedule, const char* near_device, const char* far_device)
    : schedule_(std::move(schedule)),
      least_delay_(schedule_.first.least_delay()),
      tick_(tick_for(schedule_.first.rtt)),
      near_{Port(near_device), Channel(schedule_.first, Way::up)},
      far_{Port(far_device), Channel(schedule_.first, Way::down)},
      errors_(schedule_.first.rtt) {
  // The thread starts with signals blocked, which leaves them to the one that forwards them to the command.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  thread_ = std::thread([this] { run(); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

EmulatorErrors Emulator::stop() {
  if (thread_.joinable()) {
    stopping_ = true;
    wake_.writer.close();
    thread_.join();
    errors_.lost = near_.port.overruns() + far_.port.overruns();
  }
  return errors_;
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

void Emulator::advance(Side& side, Time time) {
  const Time started = started_;
  for (; side.changes_made < schedule_.changes.size(); ++side.changes_made) {
    const auto& [at, link] = schedule_.changes[side.changes_made];
    if (time < started || time - started < at) break;
    side.outward.change(link, std::max(side.clock, started + at));
    least_delay_ = link.least_delay();
    tick_ = tick_for(link.rtt);
    errors_.set_round_trip(link.rtt);
  }
  side.clock = std::max(side.clock, time);
}

void Emulator::forward(Side& from, Port& to) {
  // The kernel stamps packets by the wall clock, which can be set at any moment: only their age is trusted.
  const auto wall_now = std::chrono::system_clock::now();
  const Time now = Clock::now();
  from.port.receive([&](std::span<const std::uint8_t> bytes, std::chrono::system_clock::time_point came) {
    advance(from, std::min<Time>(now - (wall_now - came), Clock::now()));
    from.outward.put(bytes, from.clock);
  });
  advance(from, now);

  batch_.clear();
  while (std::optional<Packet> packet = from.outward.take(from.clock)) batch_.push_back(std::move(*packet));
  to.send(batch_);
  const Time sent = Clock::now();
  for (const Packet& packet : batch_) errors_.count_delivery(sent - packet.due);
}

void Emulator::sleep(Time last_pass) {
  std::array<pollfd, 3> watched{
      {{wake_.reader.get(), POLLIN, 0}, {near_.port.descriptor(), POLLIN, 0}, {far_.port.descriptor(), POLLIN, 0}}};
  const Time next =
      std::min(near_.outward.next_event().value_or(Time::max()), far_.outward.next_event().value_or(Time::max()));
  if (next == Time::max()) {
    ppoll(watched.data(), watched.size(), nullptr, nullptr);
  } else if (least_delay_ < tick_) {
    const timespec timeout = time_until(next);
    ppoll(watched.data(), watched.size(), &timeout, nullptr);
  } else {
    // A packet that arrives meanwhile has a timestamp and is not due for `least_delay_`, so it need not wake us.
    const timespec pause =
        time_until(std::clamp(next, last_pass + tick_, last_pass + std::min(least_delay_, kLongestSleep)));
    nanosleep(&pause, nullptr);
  }
}

}  // namespace nagle::lab
