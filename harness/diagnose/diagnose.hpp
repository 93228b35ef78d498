// What is known of a TCP connection, and what the judge in judge.hpp makes of it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "control/predicates.hpp"
#include "diagnose/trace.hpp"
#include "diagnose/turns.hpp"
#include "policy/settings.hpp"
#include "support/time.hpp"
#include "tcp/sample.hpp"

namespace nagle {

/// The most that OpenSSH lets one session have in flight, and the same for Dropbear without -W.
inline constexpr double kSshWindow = 2 * 1024 * 1024;
inline constexpr double kDropbearWindow = 24 * 1024;

/// Over a shorter round trip, a peer that waits for a core looks like a queue on the path.
inline constexpr std::chrono::microseconds kSameMachine{100};

/// A period in which less moves says nothing about throughput.
inline constexpr double kLeastBytes = 16 * 1024;

/// Above this loss ssh also waits for repairs, so a full window or an idle network does not prove a limit beyond TCP.
inline constexpr double kHeavyLoss = 0.002;

/// Fewer stalls in a period may be chance.
inline constexpr double kStallsThatCount = 3;

enum class Cause : std::uint8_t {
  idle,         ///< too little moved to tell
  program,      ///< the network would take more than the program writes, or bring more than it reads
  cpu,          ///< a core is used up
  ssh_window,   ///< ssh's own window is too small for the round trip
  buffer,       ///< a socket buffer, at either end, is too small for the round trip
  receiver,     ///< the peer reads slowly
  sender,       ///< the network has room, and the peer sends no more
  max_rate,     ///< the socket's own ceiling
  loss,         ///< packets are lost although no queue builds up
  sack,         ///< packets are lost, and repair is slow without selective acknowledgements
  marking,      ///< only an experiment can show it: in the counters it looks like a slow link
  packets,      ///< the path charges by the packet; this too shows only in an experiment
  round_trips,  ///< it waits for one answer after another
  stall,        ///< each exchange waits for a delayed ACK
  mtu,          ///< small packets get through and full ones vanish
  unreachable,  ///< the handshake gets no answer
  dead_peer,    ///< nothing is acknowledged any more
  link,         ///< the path is full
};

/// "loss", "ssh-window", ...
std::string_view cause_word(Cause cause);

/// Whether the cause costs time by waiting, so that the bytes that move under it are no measure of it.
constexpr bool is_wait(Cause cause) {
  return cause == Cause::stall || cause == Cause::mtu || cause == Cause::unreachable || cause == Cause::dead_peer;
}

/// Whether the cause sets the rate of data that is ready to go, and that the peer is ready to take.
constexpr bool is_in_transit(Cause cause) {
  return cause == Cause::ssh_window || cause == Cause::buffer || cause == Cause::max_rate || cause == Cause::loss ||
         cause == Cause::sack || cause == Cause::marking || cause == Cause::packets || cause == Cause::link;
}

/// The values of the keys that are known to steer a connection's rate.
struct Steered {
  std::int64_t upload = kUnlimited;
  std::int64_t download = kUnlimited;
  std::int64_t max_delay = kUnlimited;

  static constexpr Steered by(const Settings& settings) {
    return {settings.number_or(Key::upload, kUnlimited), settings.number_or(Key::download, kUnlimited),
            settings.number_or(Key::max_delay, kUnlimited)};
  }
  [[nodiscard]] bool sending() const { return upload != kUnlimited || max_delay != kUnlimited; }
  [[nodiscard]] bool receiving() const { return download != kUnlimited || max_delay != kUnlimited; }
};

/// One connection over one period. What is not known keeps its default.
struct Evidence {
  Sample sample{};                  ///< at the period's end
  std::optional<Sample> earlier{};  ///< at its start; nothing if the period is the connection's whole life
  Seconds period{};
  bool ssh = false;      ///< an ssh client or server owns the socket
  double cpu_share = 0;  ///< how many cores the program used or waited for
  Trace trace{};         ///< of the samples within the period
  Waits waits{};         ///< which ended within the period, but may have begun before it
  /// The ssh windows that this end and the peer give. 0 leaves the size to be guessed.
  double own_window = 0;
  double peer_window = 0;
  Steered steered{};
  bool has_autos_ceiling = false;  ///< which stands at the rate at which the path was full
  bool still_climbs = false;       ///< that ceiling has not met a full path yet
  /// The least round trip of any connection to this peer. One that starts behind a queue never sees the empty path.
  Seconds path_rtt = Seconds::max();
};

struct Diagnosis {
  Cause cause = Cause::idle;
  double rate = 0;  ///< bytes per second that the peer acknowledged, or that arrived
  Seconds base_rtt{};
  Seconds rtt{};               ///< under this load
  double loss = 0;             ///< the part of the segments that was sent again, or that came out of order
  double ceiling = 0;          ///< with Cause::max_rate, in bytes per second; 0 if it is not known
  bool far_end = false;        ///< the limit is at the peer
  bool marked = false;         ///< this end marks its packets as bulk
  bool fixed_buffer = false;   ///< with Cause::buffer: the program has turned autotuning off
  Steered keys{};              ///< as in Evidence
  bool sure = true;            ///< if not, the evidence is thin and `cause` is only the likeliest
  bool receiving = false;      ///< it is of what the peer sends
  bool ssh = false;            ///< as in Evidence
  bool steered = false;        ///< a policy already bounds the rate or the delay
  double window = kSshWindow;  ///< with Cause::ssh_window
  Seconds silence{};           ///< since the peer was last heard
  /// With Cause::link, the connections that were seen to share it and their rates' sum; 0 for one that is alone.
  std::size_t sharers = 0;
  double shared_rate = 0;

  /// The bytes on their way, without those that wait in a queue.
  [[nodiscard]] double in_flight() const { return rate * base_rtt.count(); }
  /// The round trip under load, less the least.
  [[nodiscard]] Seconds queue() const { return std::max(rtt - base_rtt, Seconds::zero()); }
};

/// The cause's word. Those for receiving have no "cpu": it is "program" there.
std::string_view likeliest_word(const Diagnosis& diagnosis);
/// The word for JSON. It is never a guess: on thin evidence it is "idle".
std::string_view limit_word(const Diagnosis& diagnosis);
/// The word for a table, where a guess ends in a question mark.
std::string limit_label(const Diagnosis& diagnosis);

/// A plain sentence or two with the figures behind the cause.
std::string explain(const Diagnosis& diagnosis);
/// The same for a connection's whole life, whose rate includes the login and so is below that of any limit.
std::string explain_without_rate(const Diagnosis& diagnosis);

/// What a silence that the counters cannot explain may mean. Empty unless data has moved, and none of late.
std::string explain_silence(const tcp_info& info);

/// Whether a program of this name is the client or the server of OpenSSH or Dropbear.
bool is_ssh(std::string_view program);
/// The window that it gives, or 0 if its name does not tell.
double ssh_window_of(std::string_view program);

}  // namespace nagle
