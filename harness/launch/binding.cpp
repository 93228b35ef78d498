#include "launch/binding.hpp"

#include "launch/preflight.hpp"
#include "launch/preload.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"

namespace nagle {

std::string binding_for(const Policy& policy, const std::string& program) {
  const auto found = policy.binding_for({.program = base_name(program)});
  if (!found) return "";
  const auto [rule, key] = *found;
  const Place place{rule->place.source, rule->key_lines.at(index_of(key))};
  return fmt::format("{}={} ({})", option_of(key).name, print_value(option_of(key), rule->keys[key]).view(),
                     place.print().view());
}

void require_library_for_binding(const Policy& policy, const std::string& program) {
  const std::string binding = binding_for(policy, program);
  if (binding.empty()) return;
  const std::optional<Obstacle> obstacle = preload_obstacle(program);
  if (!obstacle && library_is_installed()) return;
  throw Failure(printable(fmt::format(
      "{} cannot work, and connections would leave by another way: {}. Use the program's own option, or add "
      "-p source=keep,interface=keep. If it connects through ssh, put the key under [match program=ssh]",
      binding, obstacle ? obstacle->fact : "this nagle has no library")));
}

}  // namespace nagle
