// Diagnoses connections that ran at the same time, and so may have shared a link.
#pragma once

#include <vector>

#include "diagnose/diagnose.hpp"
#include "policy/address.hpp"

namespace nagle {

struct PeerEvidence {
  Address peer;
  Evidence evidence;
};

struct Limits {
  Diagnosis sending;
  Diagnosis receiving{.receiving = true};

  /// The one that says more: a hang or a stall, or else the direction that moves more.
  [[nodiscard]] const Diagnosis& main() const;
};

/// One for each connection, in the same order.
std::vector<Limits> diagnose_together(std::vector<PeerEvidence> connections);

}  // namespace nagle
