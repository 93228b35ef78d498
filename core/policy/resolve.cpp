// How layers override one another.
#include "policy/policy.hpp"

namespace nagle {
namespace {

/// One past the last key that some profile gives. Most of the table comes after it.
constexpr std::size_t kEndOfProfileKeys = [] {
  std::size_t end = 0;
  for (std::size_t key = 0; key < kKeyCount; ++key) {
    const auto gives_it = [key](const Profile& profile) { return profile.settings.values[key].is_set(); };
    if (gives_it(kDefaultProfile) || std::ranges::any_of(kProfiles, gives_it)) end = key + 1;
  }
  return end;
}();

void apply_profile(const Profile& profile, Place place, Resolution& result) {
  result.profile = {place, &profile};
  result.settings.adaptive = profile.settings.adaptive;
  const bool clears_all = &profile == &kOff;
  for (std::size_t key = 0; key < (clears_all ? kKeyCount : kEndOfProfileKeys); ++key) {
    const Value& value = profile.settings.values[key];
    if (value.is_set() || clears_all || result.origins[key].profile != nullptr) {
      result.settings.values[key] = value;
      result.origins[key] = value.is_set() ? result.profile : Origin{};
    }
  }
}

void apply_rule(const Rule& rule, Resolution& result) {
  if (rule.profile != nullptr) apply_profile(*rule.profile, {rule.place.source, rule.profile_line}, result);
  KeySet rest = rule.written;
  for (std::size_t key = 0; rest.any(); ++key, rest >>= 1) {
    if (!rest[0]) continue;
    result.settings.values[key] = rule.keys.values[key];
    result.origins[key] = {{rule.place.source, rule.key_lines[key]}};
  }
}

}  // namespace

Resolution Policy::resolve(const Subject& subject) const {
  Resolution result;
  const Candidate candidate(subject);
  bool said = false;
  for (const Rule* rule = first_; rule != nullptr; rule = rule->next) {
    if (!rule->conditions.hold_for(candidate)) continue;
    apply_rule(*rule, result);
    said = said || rule->profile != nullptr || rule->written.any();
  }
  if (!said) apply_profile(kDefaultProfile, {}, result);
  return result;
}

void Policy::amend(Resolution& resolution) const {
  for (const Rule* rule = first_; rule != nullptr; rule = rule->next) apply_rule(*rule, resolution);
}

KeySet Policy::written() const {
  KeySet keys;
  for (const Rule* rule = first_; rule != nullptr; rule = rule->next) keys |= rule->written;
  return keys;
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
