// For tests that read what `nagle` wrote to summary.json.
#pragma once

#include <array>
#include <nlohmann/json.hpp>

#include "python_peer.hpp"

namespace nagle::test {

class Supervising : public WithPeer {
 protected:
  [[nodiscard]] nlohmann::json summary() const { return nlohmann::json::parse(read("summary.json")); }

  /// What `measure` found under `off` and under its one policy.
  [[nodiscard]] std::array<nlohmann::json, 2> variants() const { return summary().at("variants"); }
};

}  // namespace nagle::test
