#include "supervise/steerer.hpp"

namespace nagle {

RateLimit* TreeSteerer::limit_of(const Resolution& resolution, Key key) {
  if (!resolution.settings.limits(key)) return nullptr;
  const Place& place = resolution.origins.at(index_of(key)).place;
  const std::int64_t rate = resolution.settings[key].number;
  return &limits_.try_emplace({key, place.source.data(), place.line, rate}, static_cast<double>(rate)).first->second;
}

void TreeSteerer::assign(Connection& connection, const Resolution& resolution, bool has_library) {
  const Settings& settings = resolution.settings;
  connection.steered = Steered::by(settings);
  const bool has_limit = settings.limits(Key::upload) || settings.limits(Key::download);
  if (has_library ? !has_limit : !settings.steers()) return release(connection);
  Member& member = members_[connection.cookie];
  if (member.connection == nullptr) member.throttle = Throttle(settings);
  if (has_library && !member.claims) member.throttle.take_over();
  member.connection = &connection;
  member.settings = settings;
  member.limits = {limit_of(resolution, Key::upload), limit_of(resolution, Key::download)};
  member.claims = has_library;
}

void TreeSteerer::observe(const Connection& connection) {
  const auto found = members_.find(connection.cookie);
  if (found == members_.end()) return;
  Member& member = found->second;
  member.steering.observe(connection.last.sample, member.settings, member.limits,
                          read_clock(CLOCK_REALTIME).time_since_epoch());
  member.is_fresh = true;
}

void TreeSteerer::advance_limits() {
  std::map<const RateLimit*, RateLimit::Load> loads;
  for (const auto& [cookie, member] : members_) {
    loads[member.limits.upload].add(member.steering.sending());
    loads[member.limits.download].add(member.steering.receiving());
  }
  for (auto& [rule, limit] : limits_) limit.advance(now(), loads[&limit]);
}

bool TreeSteerer::is_in_a_hurry() const {
  return std::ranges::any_of(members_, [](const auto& entry) {
    const RateLimit* download = entry.second.limits.download;
    return download != nullptr && download->is_overrun();
  });
}

void TreeSteerer::steer() {
  advance_limits();
  std::vector<std::uint64_t> lost;
  for (auto& [cookie, member] : members_) {
    try {
      if (std::exchange(member.is_fresh, false)) act(member);
    } catch (const Unreachable& refusal) {
      listener_.refused(*member.connection->owner, refusal);
      lost.push_back(cookie);
    }
  }
  for (const std::uint64_t cookie : lost) members_.erase(cookie);
}

void TreeSteerer::act(Member& member) {
  const Ceilings ceilings = member.steering.decide(member.limits);
  if (const auto shortcoming = shortcoming_of(member.connection->last.sample, member.settings, member.limits.download))
    listener_.falls_short(shortcoming->key, shortcoming->text.c_str());

  const bool is_odd = now().time_since_epoch() / 700ms % 2 != 0;
  const Signature signature = !member.claims ? Signature::plain : is_odd ? Signature::claim : Signature::other_claim;
  const bool signs = member.claims && signature != member.signature &&
                     (member.signature == Signature::none || member.steering.has_traffic());
  if (!signs && !member.throttle.is_due(ceilings, member.steering)) return;
  member.signature = signature;
  monitor_.with_socket(*member.connection, [&](int fd) {
    const int error = member.throttle.apply(fd, ceilings, signature);
    for (const Option& option : kOptions) {
      if (error != 0 && is_steered(option.key) && member.settings.limits(option.key))
        listener_.falls_short(option.key, refusal_of(option.key, member.settings, error).c_str());
    }
  });
}

void TreeSteerer::release(Connection& connection) {
  auto node = members_.extract(connection.cookie);
  if (!node || node.mapped().signature == Signature::none) return;
  monitor_.with_socket(connection, [&node](int fd) { node.mapped().throttle.apply(fd, {}); });
}

}  // namespace nagle
