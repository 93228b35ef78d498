#include "supervise/bound_driver.hpp"

#include "monitor/borrow.hpp"

namespace nagle {
namespace {

/// A server's first process may have left it to its workers.
Descriptor borrow_from_any_holder(const BoundSocket& socket, const SocketFinder& finder) {
  for (const auto& [process, descriptor] : finder.holders_of(socket.inode)) {
    if (Descriptor copy = borrow_socket(process, descriptor)) return copy;
  }
  return {};
}

}  // namespace

void BoundDriver::enforce(const BoundSocket& socket, const Settings& settings, const SocketFinder& finder,
                          const Warn& warn) {
  for (const Option& option : kOptions) {
    const Value& wanted = settings[option.key];
    if (!is_key_for(socket.kind, option) || !wanted.is_set() || !socket.was_read()) continue;
    const std::optional<Value> shown = socket.shown(option.key);
    const auto change = std::ranges::find(changes_, option.key, &Change::key);
    const bool is_new = std::exchange(wanted_[option.key], wanted) != wanted;
    if (!is_new && (change == changes_.end() || !shown || shown == change->after)) continue;

    Descriptor copy = shown == wanted ? Descriptor() : borrow_from_any_holder(socket, finder);
    const Value before = shown ? *shown : read_option(copy.get(), option);
    const Outcome outcome = shown == wanted ? Outcome{0, wanted} : apply_option(copy.get(), option, wanted);
    copy.close();
    if (outcome.error == EBADF) continue;
    if (change != changes_.end()) changes_.erase(change);
    changes_.push_back({option.key, before, outcome.granted});
    if (const auto shortfall = explain_shortfall(option, wanted, outcome)) warn(option.key, shortfall->c_str());
  }
}

}  // namespace nagle
