// What limits a TCP sender, from its counters. `measure`, `tune`, `status` and `attach` all ask here.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "control/predicates.hpp"
#include "support/time.hpp"
#include "tcp/sample.hpp"

namespace nagle {

/// The most that OpenSSH lets one session have in flight.
inline constexpr double kSshWindow = 2 * 1024 * 1024;

/// Over a shorter round trip, a peer that waits for a core looks like a queue on the path.
inline constexpr std::chrono::microseconds kSameMachine{100};

enum class Cause : std::uint8_t {
  idle,        ///< too little was sent to tell
  program,     ///< the network would take more than the program writes
  cpu,         ///< a core is used up
  ssh_window,  ///< kSshWindow is too small for the round trip
  buffer,      ///< a socket buffer, at either end, is too small for the round trip
  receiver,    ///< the peer reads slowly
  max_rate,    ///< the socket's own ceiling
  loss,        ///< packets are lost although no queue builds up
  sack,        ///< packets are lost, and repair is slow without selective acknowledgements
  marking,     ///< only an experiment can show it: in the counters it looks like a slow link
  packets,     ///< the path charges by the packet; this too shows only in an experiment
  link,        ///< the path is full
};

/// The word in tables and JSON: "loss", "ssh-window", ...
std::string_view cause_word(Cause cause);

/// One connection over one period. What is not known keeps its default.
struct Evidence {
  Sample sample{};                  ///< at the period's end
  std::optional<Sample> earlier{};  ///< at its start; nothing if the period is the connection's whole life
  Seconds period{};
  bool ssh = false;      ///< OpenSSH owns the socket
  double cpu_share = 0;  ///< how many cores the program used or waited for
};

struct Diagnosis {
  Cause cause = Cause::idle;
  double rate = 0;  ///< bytes per second that the peer acknowledged
  Seconds base_rtt{};
  Seconds rtt{};         ///< under this load
  double loss = 0;       ///< the part of the segments that was sent again
  double ceiling = 0;    ///< with Cause::max_rate, in bytes per second
  bool far_end = false;  ///< the limit is at the peer
  /// A policy for this end that is likely to help; empty if there is none.
  std::string cure{};

  /// The bytes on their way, without those that wait in a queue.
  [[nodiscard]] double in_flight() const { return rate * base_rtt.count(); }
};

Diagnosis diagnose(const Evidence& evidence);

/// The same for what the peer sends without pause. A receiver sees less: `loss` is only the part of the segments that
/// came out of order, and a limit inside the peer is Cause::program.
Diagnosis diagnose_download(const Evidence& evidence);

/// One plain sentence with the figures behind the cause.
std::string explain(const Diagnosis& diagnosis);
/// The same for a connection's whole life, whose rate includes the login and so is below that of any limit.
std::string explain_without_rate(const Diagnosis& diagnosis);

/// Whether a program of this name is OpenSSH's client or server.
bool is_ssh(std::string_view program);

}  // namespace nagle
