// What the rules for sending, for receiving and for waits have in common. Only this folder includes it.
#pragma once

#include "diagnose/diagnose.hpp"

namespace nagle::rules {

inline constexpr double kFullCore = 0.85;

/// How much a counter grew in the period.
double growth(const Evidence& evidence, auto tcp_info::*counter) {
  return static_cast<double>(evidence.sample.info.*counter - (evidence.earlier ? evidence.earlier->info.*counter : 0));
}

inline Diagnosis concluded(Diagnosis figures, Cause cause, std::string cure = "", bool far_end = false) {
  figures.cause = cause;
  figures.cure = std::move(cure);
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

}  // namespace nagle::rules
