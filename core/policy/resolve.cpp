// How layers override one another.
#include <bit>

#include "policy/policy.hpp"

namespace nagle {
namespace {

void apply_profile(const Profile& profile, Place place, Resolution& result) {
  result.profile = {place, &profile};
  result.settings.adaptive = profile.settings.adaptive;
  for (std::size_t key = 0; key < kKeyCount; ++key) {
    const Value& value = profile.settings.values[key];
    if (value.is_set() || &profile == &kOff || result.origins[key].profile != nullptr) {
      result.settings.values[key] = value;
      result.origins[key] = value.is_set() ? result.profile : Origin{};
    }
  }
}

}  // namespace

Resolution Policy::resolve(const Subject& subject) const {
  Resolution result;
  const Candidate candidate(subject);
  bool said = false;
  for (const Rule* rule = first_; rule != nullptr; rule = rule->next) {
    if (!rule->conditions.hold_for(candidate)) continue;
    if (rule->profile != nullptr) {
      apply_profile(*rule->profile, {rule->place.source, rule->profile_line}, result);
      said = true;
    }
    for (std::uint64_t left = rule->written; left != 0; left &= left - 1) {
      const auto key = static_cast<std::size_t>(std::countr_zero(left));
      result.settings.values[key] = rule->keys.values[key];
      result.origins[key] = {{rule->place.source, rule->key_lines[key]}};
      said = true;
    }
  }
  if (!said) apply_profile(kDefaultProfile, {}, result);
  return result;
}

std::optional<Policy::Binding> Policy::binding_for(const Subject& program) const {
  const Candidate candidate(program);
  for (const Key key : {Key::source, Key::interface}) {
    const Rule* found = nullptr;
    for (const Rule* rule = first_; rule != nullptr; rule = rule->next) {
      const Value::State state = rule->keys[key].state;
      if (state == Value::State::unset && rule->profile != &kOff) continue;
      Conditions known = rule->conditions;
      const bool asks_for_peer = !known.hosts.empty() || !known.networks.empty() || !known.ports.empty();
      known.hosts = {};
      known.networks = {};
      known.ports = {};
      if (!known.hold_for(candidate)) continue;
      if (state == Value::State::set) {
        found = rule;
      } else if (!asks_for_peer) {
        found = nullptr;
      }
    }
    if (found != nullptr) return Binding{found, key};
  }
  return std::nullopt;
}

}  // namespace nagle
