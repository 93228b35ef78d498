#pragma once

#include "remedy/remedy.hpp"

namespace nagle::test {

/// The policy that is advised for more speed; empty if none is.
inline std::string policy_for(const Diagnosis& diagnosis) {
  for (const Remedy& remedy : remedies_for(diagnosis)) {
    if (remedy.means == Remedy::Means::attach || remedy.means == Remedy::Means::restart)
      return std::string(remedy.action);
  }
  return "";
}

}  // namespace nagle::test
