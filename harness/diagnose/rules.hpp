// The rules by which one period of one connection is judged. Only this folder and its tests include it.
#pragma once

#include "diagnose/diagnose.hpp"

namespace nagle::rules {

/// What limits sending. It also names what stops the connection as a whole, and a stall that either end causes.
Diagnosis diagnose(const Evidence& evidence);

/// What limits receiving. A receiver sees less: `loss` is only the part of the segments that came out of order, and
/// any limit inside the peer is Cause::sender.
Diagnosis diagnose_download(const Evidence& evidence);

inline constexpr double kFullCore = 0.85;

/// How much a counter grew in the period.
double growth(const Evidence& evidence, auto tcp_info::*counter) {
  return static_cast<double>(evidence.sample.info.*counter - (evidence.earlier ? evidence.earlier->info.*counter : 0));
}

inline Diagnosis concluded(Diagnosis figures, Cause cause, bool far_end = false) {
  figures.cause = cause;
  figures.far_end = far_end;
  return figures;
}

inline Diagnosis sure_if(bool sure, Diagnosis diagnosis) {
  diagnosis.sure = sure;
  return diagnosis;
}

/// Whether the round trip is longer than the empty path's, if by less than is_queued() asks.
inline bool is_slightly_queued(const Diagnosis& figures) { return figures.rtt > figures.base_rtt * 1.06 + 1500us; }

/// The ssh window that the flow fills, if any. `replies` are the data segments that went the other way.
std::optional<Diagnosis> full_ssh_window(const Evidence& evidence, const Diagnosis& figures, double replies);

/// A handshake without an answer, a dead peer, or full packets that vanish on their way out.
std::optional<Diagnosis> hang_in_sending(const Evidence& evidence, const Diagnosis& figures);
/// Full packets that vanish on their way here.
std::optional<Diagnosis> hang_in_receiving(const Evidence& evidence, const Diagnosis& figures);
std::optional<Diagnosis> stall_in(const Evidence& evidence, const Diagnosis& figures);
/// Whether most of the time goes on round trips.
bool is_dialogue(const Evidence& evidence);

}  // namespace nagle::rules
