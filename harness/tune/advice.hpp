// From findings to words: why it is slow, what to do, and what that costs.
#pragma once

#include <string>
#include <vector>

#include "tune/search.hpp"

namespace nagle::tune {

struct Advice {
  std::vector<Cause> causes;  ///< of the plain upload's rate, then of a download that this end can cure
  std::optional<Cause> download_cause;
  bool far_end = false;  ///< a change at the far end would help where none here can
  Variant recommended;   ///< the findings' keys and cipher, and the mss that the path needs
  Speedup speedup;
  std::vector<std::string> explanation;  ///< in paragraphs
  std::string verdict;                   ///< what is recommended, in one sentence
  std::vector<std::string> costs;
  std::vector<std::string> commands;  ///< for ssh, rsync and borg; none if nothing is to change
  std::string ssh_config;             ///< a Host block, if ssh can do some of it alone
  bool ssh_config_suffices = false;
  std::vector<std::string> notes;
};

Advice advise(const Target& target, const Capabilities& capabilities, const Findings& findings);

}  // namespace nagle::tune
