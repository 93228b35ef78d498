#include "remedy/remedy.hpp"

#include "support/format.hpp"
#include "sys/text.hpp"

namespace nagle {
namespace {

using Means = Remedy::Means;

bool is_in_force(const Remedy& remedy, const Circumstances& run) {
  if (remedy.means == Means::command) return false;
  const std::string policies = join(run.in_force, ",");
  for (std::string_view items = policies; !items.empty();) {
    const std::string_view item = take_until(items, ", ");
    if (item == remedy.action || (!remedy.unless.empty() && item.starts_with(remedy.unless))) return true;
  }
  return false;
}

bool fits(const Remedy& remedy, const Case& given) {
  return remedy.cause == given.limit.cause && remedy.applies(given) && !is_in_force(remedy, given.run);
}

bool is_about(const ProgramRemedy& row, const Invocation& program) {
  for (std::string_view names = row.programs; !names.empty();) {
    if (take_until(names, " ") == program.name) return true;
  }
  return false;
}

/// Of the programs that the table knows, the one that the user started. rsync's ssh is rsync's business.
const Invocation* known_program(const Lineage& programs) {
  const auto is_known = [](const Invocation& program) {
    return std::ranges::any_of(program_remedies(), [&](const ProgramRemedy& row) { return is_about(row, program); });
  };
  const auto found = std::find_if(programs.rbegin(), programs.rend(), is_known);
  return found != programs.rend() ? &*found : nullptr;
}

}  // namespace

std::vector<Remedy> remedies_for(const Diagnosis& diagnosis, const Circumstances& run) {
  if (!diagnosis.sure) return {};
  const Case given{diagnosis, run};
  std::vector<Remedy> remedies;
  if (const Invocation* program = known_program(run.programs)) {
    for (const ProgramRemedy& row : program_remedies()) {
      if (is_about(row, *program) && row.suits(*program) && fits(row.remedy, given)) remedies.push_back(row.remedy);
    }
  }
  // A general remedy with no action only points the way, which a program's own does better.
  const bool has_own = !remedies.empty();
  for (const Remedy& remedy : general_remedies()) {
    if (fits(remedy, given) && !(has_own && remedy.action.empty())) remedies.push_back(remedy);
  }
  return remedies;
}

std::string command_for(const Remedy& remedy, std::optional<pid_t> pid) {
  if (remedy.means == Means::command) return std::string(remedy.action);
  if (!pid || remedy.means == Means::restart) return fmt::format("nagle -p {} CMD", remedy.action);
  return fmt::format("nagle attach {}-p {} {}", remedy.means == Means::follow ? "--follow " : "", remedy.action, *pid);
}

std::string Advice::sentence() const { return command.empty() ? text : fmt::format("{} `{}`.", text, command); }

Advice advice_from(const Remedy& remedy) { return {std::string(remedy.text), command_for(remedy)}; }

std::string advice_for_next_run(const Diagnosis& diagnosis, const Circumstances& run) {
  return join(map_each(remedies_for(diagnosis, run), sentence_for), " ");
}

}  // namespace nagle
