#include "monitor/busiest.hpp"

#include "sys/text.hpp"

namespace nagle {

void BusiestProgram::read(const Connection& connection) {
  constexpr std::size_t kMostProcesses = 256;
  const Time time = connection.last.sample.time;
  if (!connection.owner || connection.last_traffic != time) return;
  Lineage& known = programs_.add(connection.owner->name, 1);
  if (next_look_.size() == kMostProcesses) next_look_.clear();
  Time& next_look = next_look_[connection.owner->pid];
  if (time < next_look || !looks_.remains()) return;
  looks_.spend(1);
  // Only time shows whether an ssh compresses.
  next_look = is_ssh(connection.owner->name) ? time + 500ms : Time::max();
  if (Lineage lineage = lineage_of(connection.owner->pid); !lineage.empty()) known = std::move(lineage);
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
