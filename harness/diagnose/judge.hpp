// The judge. Every command hands it what it has seen, and takes its word: nothing outside this folder sets a cause.
//
//   judge(evidence)     one period, of one connection or of several that may share a link
//   RunJudge            a whole run, from its periods; see run_judge.hpp
//   judge(seen, trials) either of those, beside what other runs under other settings have shown
#pragma once

#include <vector>

#include "diagnose/diagnose.hpp"
#include "diagnose/timeline.hpp"

namespace nagle {

struct Limits {
  Diagnosis sending;
  Diagnosis receiving{.receiving = true};

  /// The one that says more: a hang or a stall, or else the direction that moves more.
  [[nodiscard]] const Diagnosis& main() const;
};

Limits judge(const Evidence& evidence);
/// One for each connection, in the same order.
std::vector<Limits> judge(std::vector<Evidence> connections);

/// Where the time of the evidence's waits went, given the limits that it was found to have.
TimeSpent time_spent(const Evidence& evidence, const Limits& limits);

/// What is known of a transfer besides its counters.
struct Trials {
  /// A change that does nothing but cure this cause made the transfer faster.
  std::optional<Cause> cured{};
  bool something_helped = false;  ///< some change did, or may have
  bool nothing_helped = false;    ///< every cure was tried
  bool other_cipher_helped = false;
  /// The far end marks its packets, and this download is as slow as an upload that the mark held back.
  bool resembles_marked_upload = false;
  /// The transfer's source never runs dry, and its sink does no work. `evidence` is then the transfer's.
  const Evidence* endless = nullptr;
};

Diagnosis judge(const Diagnosis& seen, const Trials& trials);

/// Whether the ends of an endless transfer hold it back, not the network between them.
bool ends_are_the_limit(const Diagnosis& seen, const Evidence& evidence);

}  // namespace nagle
