// What `nagle CMD` says when the command has ended.
#pragma once

#include "summary/totals.hpp"

namespace nagle {

struct RunSummary {
  std::vector<std::string> command;
  int status = 0;
  Seconds elapsed{};
  Totals totals;
  bool complete = true;  ///< false if brief connections came too fast to be counted
};

/// Two to five lines.
std::string summary_text(const RunSummary& summary);
std::string summary_json(const RunSummary& summary);

}  // namespace nagle
