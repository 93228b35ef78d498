#include "supervise/bound_keys.hpp"

namespace nagle {

void BoundKeys::note_keys_of(const Policy& policy) {
  const KeySet written = policy.written();
  for (const Option& option : kOptions) are_given_ |= is_bound_key(option) && written[index_of(option.key)];
}

void BoundKeys::enforce(const Registry& registry, bool stands_in) {
  const auto& sockets = registry.bound().open();
  std::erase_if(drivers_, [&sockets](const auto& entry) { return !sockets.contains(entry.first); });
  for (const auto& [inode, socket] : sockets) {
    const Program& program = context_.programs.of(socket.held.process.pid);
    if (!socket.was_read() || program.has_nearer_supervisor || program.invoked_as.empty()) continue;
    const Settings settings = settings_of(socket, program);
    try {
      if (!program.has_driver || stands_in) drivers_[inode].enforce(socket, settings, registry.finder(), context_.warn);
    } catch (const Unreachable& refusal) {
      context_.refuse(socket.held.process, refusal);
    }
    for (const Option& option : kOptions) {
      const std::optional<Value> shown = socket.shown(option.key);
      if (shown && is_key_for(socket.kind, option) && settings[option.key].is_set()) in_force_[option.key] = *shown;
    }
  }
}

/// As in the library, a socket with a peer is outgoing, and any other is incoming.
Settings BoundKeys::settings_of(const BoundSocket& socket, const Program& program) {
  Subject subject{
      .program = program.name, .invoked_as = program.invoked_as, .port = socket.local.port, .direction = Direction::in};
  const std::string host = socket.peer.port != 0 ? context_.names.name_of(socket.peer.address) : "";
  if (socket.peer.port != 0)
    subject = {program.name, program.invoked_as, host, socket.peer.address, socket.peer.port, Direction::out};
  return context_.settings_for(subject);
}

}  // namespace nagle
