// What limits a TCP sender, from its counters. `measure`, `tune`, `status` and `attach` all ask here.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "control/predicates.hpp"
#include "sys/tcp.hpp"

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
  tcp_info info{};                    ///< at the period's end
  std::optional<tcp_info> earlier{};  ///< at its start; nothing if the period is the connection's whole life
  std::chrono::duration<double> period{};
  bool ssh = false;  ///< OpenSSH owns the socket
  /// The part of the period in which the program ran or waited for a core.
  double cpu_share = 0;
  std::string congestion{};
  int tos = 0;
  bool send_buffer_fixed = false;  ///< autotuning is off
  std::uint32_t send_buffer = 0;   ///< as getsockopt gives it
};

struct Diagnosis {
  Cause cause = Cause::idle;
  double rate = 0;  ///< bytes per second that the peer acknowledged
  std::chrono::duration<double> base_rtt{};
  std::chrono::duration<double> rtt{};  ///< under this load
  double loss = 0;                      ///< the part of the segments that was sent again
  double ceiling = 0;                   ///< with Cause::max_rate, in bytes per second
  bool far_end = false;                 ///< the limit is at the peer
  /// A policy for this end that is likely to help; empty if there is none.
  std::string cure{};
};

Diagnosis diagnose(const Evidence& evidence);

/// The same for what the peer sends without pause. A receiver sees less: `loss` is only the part of the segments that
/// came out of order, and a limit inside the peer is Cause::program.
Diagnosis diagnose_download(const Evidence& evidence);

/// What the peer has acknowledged, selectively too.
double bytes_delivered(const tcp_info& info);

/// One plain sentence with the figures behind the cause.
std::string explain(const Diagnosis& diagnosis);
/// The same for a connection's whole life, whose rate includes the login and so is below that of any limit.
std::string explain_without_rate(const Diagnosis& diagnosis);

/// Whether a program of this name is OpenSSH's client or server.
bool is_ssh(std::string_view program);

}  // namespace nagle
