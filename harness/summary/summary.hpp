// What `nagle CMD` says when the command has ended.
#pragma once

#include <ctime>

#include "monitor/bound.hpp"
#include "monitor/delegates.hpp"
#include "remedy/remedy.hpp"
#include "summary/totals.hpp"
#include "support/json.hpp"

namespace nagle {

struct RunSummary {
  std::vector<std::string> command;
  std::vector<std::string> policies{};    ///< from -p
  std::vector<std::string> amendments{};  ///< from `nagle attach`
  Settings settings{};                    ///< that all the layers give the command in the end
  std::time_t started = 0;
  int status = 0;
  Seconds elapsed{};
  Totals totals;
  std::optional<Delegate> delegate{};
  std::vector<BoundSocket> drops{};
  std::map<Key, Value> bound_settings{};  ///< of its listeners and UDP sockets
  bool complete = true;                   ///< false if brief connections came too fast to be counted
};

/// Whether the summary would tell the user anything. Somebody typed at an `interactive` command.
bool was_slow(const RunSummary& summary, bool interactive);

/// How to bring the process that makes a command's transfer under these policies.
Advice remedy_for(const Delegate& delegate, const std::vector<std::string>& policies);

std::string summary_text(const RunSummary& summary, std::size_t columns = SIZE_MAX);
Json summary_json(const RunSummary& summary);

}  // namespace nagle
