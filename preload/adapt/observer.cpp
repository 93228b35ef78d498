#include "adapt/observer.hpp"

#include <sys/single_threaded.h>

#include "adapt/waits.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "socket/govern.hpp"
#include "sys/kernel.hpp"

namespace nagle::adapt {
namespace {

using namespace std::chrono_literals;

constexpr Duration kInterval = 8ms;
/// So many small writes are looked at without waiting for the interval.
constexpr std::uint32_t kBurst = 64;

Observation observation_of(const tcp_info& info) {
  const std::uint64_t segments_in_flight = std::min(std::max(info.tcpi_unacked, 1U), info.tcpi_snd_cwnd);
  return {
      .segments_sent = info.tcpi_data_segs_out,
      .segments_received = info.tcpi_data_segs_in,
      .segments_lost = info.tcpi_total_retrans - std::min(info.tcpi_dsack_dups, info.tcpi_total_retrans),
      .round_trip = 1us * info.tcpi_rtt,
      .least_round_trip = 1us * info.tcpi_min_rtt,
      .unsent_bytes = info.tcpi_notsent_bytes,
      .bytes_in_flight = segments_in_flight * info.tcpi_snd_mss,
      .delivery_rate = info.tcpi_delivery_rate,
  };
}

[[gnu::noinline]] void sample(Connection& connection, int fd, Time time) {
  const SignalsBlocked no_jump_leaves_it_sampling;
  Traffic& traffic = connection.traffic;
  if (traffic.sampling.exchange(true, std::memory_order_acquire)) return;
  in_use = true;
  const Time last = traffic.last_sample;
  if (last == Time{}) traffic.memory = {};
  const auto info = process::may_act() ? kernel::get_option<tcp_info>(fd, IPPROTO_TCP, TCP_INFO) : std::nullopt;
  Observation seen = observation_of(info.value_or(tcp_info{}));
  // Another thread may have sampled since this one read the clock.
  seen.elapsed =
      last == Time{} || time < last ? 0ms : std::chrono::duration_cast<std::chrono::milliseconds>(time - last);
  seen.small_writes = traffic.small_writes;
  seen.stalled_reads = traffic.stalled_reads;
  seen.duplex = info && traffic.reads_while_waiting && !would_block(fd);
  traffic.small_writes = 0;
  traffic.stalled_reads = 0;
  traffic.last_sample = time;
  if (info) {
    const Step step = advance(traffic.memory, seen);
    traffic.memory = step.memory;
    traffic.is_distant = seen.least_round_trip >= kShortestLossyPath;
    connection.stance = step.memory.stance;
    for (const Decision& decision : std::span{step.decisions}.first(step.count)) {
      govern::decided(connection, fd, decision.key, decision.evidence);
    }
  }
  traffic.sampling.store(false, std::memory_order_release);
}

}  // namespace

bool wants_pieces(Connection& connection, int fd, std::size_t size) {
  const Settings& settings = connection.policy();
  if (size <= 4 * kPiece || size > INT32_MAX / 2 || !settings.adaptive ||
      settings[Key::congestion].state != Value::State::unset)
    return false;
  // Another thread or process could write between two pieces, or close the descriptor.
  if (__libc_single_threaded == 0 || !connection.sees_every_write()) return false;
  if (connection.traffic.last_sample.get() == Time{}) sample(connection, fd, coarse_now());
  return connection.traffic.is_distant && !connection.stance.get().bbr && identity_of(fd) == connection.identity &&
         would_block(fd) && !send_timeout(fd);
}

void awaits_room(Connection& connection, int fd, bool reads_too) {
  connection.traffic.reads_while_waiting = reads_too;
  if (!reads_too && connection.stance.get().low_water_kib != 0) sample(connection, fd, coarse_now());
}

void wrote(Connection& connection, int fd, std::size_t size) {
  Traffic& traffic = connection.traffic;
  traffic.reads_since_write = 0;
  if (size < kSmallWrite) traffic.small_writes.add(1);
  const Time time = coarse_now();
  const bool burst = traffic.small_writes >= kBurst && !connection.stance.get().cork;
  if (burst || time - traffic.last_sample.get() >= kInterval) sample(connection, fd, time);
}

void received(Connection& connection, int fd, std::size_t size) {
  Traffic& traffic = connection.traffic;
  const Time time = coarse_now();
  // A delayed ACK takes 40 ms and a round trip. A peer that merely talks at that pace does not wait for a write.
  const Duration gap = time - traffic.last_read.get();
  const std::uint8_t reads = traffic.reads_since_write;
  if (reads == 1 && gap >= 32ms && gap <= 250ms) traffic.stalled_reads.add(1);
  traffic.reads_since_write = size < kSmallWrite && reads == 0 ? 1 : 2;
  traffic.last_read = time;
  if (time - traffic.last_sample.get() >= kInterval) sample(connection, fd, time);
}

}  // namespace nagle::adapt
