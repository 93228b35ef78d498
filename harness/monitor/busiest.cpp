#include "monitor/busiest.hpp"

#include "sys/text.hpp"

namespace nagle {

void BusiestProgram::read(const Connection& connection) {
  constexpr std::size_t kMostProcesses = 256;
  const Time time = connection.last.sample.time;
  if (!connection.owner || connection.last_traffic != time) return;
  Lineage& known = programs_.add(connection.owner->name, 1);
  if (seen_.size() == kMostProcesses) seen_.clear();
  auto& [next_look, lineage] = seen_[connection.owner->pid];
  if (time < next_look || !looks_.remains()) return;
  looks_.spend(1);
  // Only time shows whether an ssh compresses.
  const bool looks_again = is_ssh(connection.owner->name);
  next_look = looks_again ? time + 500ms : Time::max();
  Lineage latest = lineage_of(connection.owner->pid);
  if (latest.empty()) return;
  // The program that started it may have ended since the first look.
  if (!lineage.empty()) {
    lineage.front() = std::move(latest.front());
    latest = lineage;
  } else if (looks_again) {
    lineage = latest;
  }
  known = std::move(latest);
}

void BusiestProgram::add(std::string_view program) { programs_.add(std::string(program), 1); }

Lineage BusiestProgram::lineage(const std::vector<std::string>& command) const {
  const auto top = programs_.top(1);
  if (top.empty()) return {};
  const auto& [name, lineage] = top.front();
  if (!lineage.empty()) return lineage;
  if (command.empty() || base_name(command.front()) != name) return {{name}};
  return {{name, {command.begin() + 1, command.end()}}};
}

}  // namespace nagle
