#include "diagnose/remedy.hpp"

#include "support/format.hpp"
#include "tcp/option.hpp"

namespace nagle {
namespace {

using Means = Remedy::Means;

/// From so much delay on, calls and typing on the same line suffer.
constexpr auto kDelayThatHurts = 30ms;

Remedy at_far_end(std::string_view reason, bool ssh) {
  return {fmt::format("{} On the far end, run:", reason), Means::command,
          fmt::format("sudo nagle attach --follow PID{}", ssh ? "  # or: sudo systemctl enable --now nagle@ssh" : "")};
}

std::vector<Remedy> for_full_link(const Diagnosis& diagnosis) {
  std::vector<Remedy> remedies;
  if (!diagnosis.cure.empty()) {
    remedies.push_back(
        {"Its packets are marked as bulk, which some links hold back. To find out:", Means::attach, diagnosis.cure});
  }
  if (diagnosis.queue() >= kDelayThatHurts && is_queued(diagnosis.rtt, diagnosis.base_rtt) && !diagnosis.steered) {
    remedies.push_back({"To keep that delay off the line, at nearly the same rate:", Means::follow, "background"});
  }
  if (diagnosis.receiving && diagnosis.ssh) {
    remedies.push_back(at_far_end("If the link should be faster, sshd's bulk mark may hold it back.", true));
  }
  return remedies;
}

Remedy for_buffer(const Diagnosis& diagnosis) {
  if (diagnosis.far_end) {
    return {"The far end must let its receive buffer grow: raise its net.ipv4.tcp_rmem, or start the program there as:",
            Means::command, "nagle -p rcvbuf=auto CMD"};
  }
  if (diagnosis.cure.empty()) {
    return {fmt::format("This end must allow more: raise the last value of net.ipv4.tcp_{}mem.",
                        diagnosis.receiving ? 'r' : 'w')};
  }
  if (!can_unlock_buffers()) {
    return {"Raise the program's own buffer setting: this kernel lacks SO_BUF_LOCK, by which nagle would let it grow."};
  }
  // The handshake fixes the scale of the receive window.
  return {"To let this end's buffer grow:", diagnosis.receiving ? Means::restart : Means::attach, diagnosis.cure};
}

Remedy for_ssh_window(const Diagnosis& diagnosis) {
  if (diagnosis.window == kSshWindow) return {"No socket option lifts that; several transfers side by side do."};
  if (diagnosis.far_end) return {"On the far end, start it with a larger one:", Means::command, "dropbear -W 1048576"};
  return {"Start it with a larger one:", Means::command, "dbclient -W 1048576  # or: dropbear -W 1048576"};
}

Remedy for_stall(const Diagnosis& diagnosis) {
  if (!diagnosis.far_end) {
    return {"Turning Nagle's algorithm off cures it, as the profile interactive does:", Means::attach, diagnosis.cure};
  }
  return {"The cure is nagle=off at the far end, or quickack=on at this one, which is in the profile interactive:",
          Means::restart, "interactive"};
}

}  // namespace

std::vector<Remedy> remedies_for(const Diagnosis& diagnosis) {
  if (!diagnosis.sure) return {};
  switch (diagnosis.cause) {
    case Cause::link: return for_full_link(diagnosis);
    case Cause::buffer: return {for_buffer(diagnosis)};
    case Cause::ssh_window: return {for_ssh_window(diagnosis)};
    case Cause::stall: return {for_stall(diagnosis)};
    case Cause::loss:
      if (diagnosis.receiving) return {at_far_end("Only the sender can cure that, with bbr.", diagnosis.ssh)};
      return {{"bbr keeps its rate under such loss:", Means::attach, diagnosis.cure}};
    case Cause::sender:
      return {{"Nothing in the network helps. On the far end, see why:", Means::command, "nagle status"}};
    case Cause::sack: return {{"Setting net.ipv4.tcp_sack=1 at both ends would help."}};
    case Cause::mtu:
      return {
          {"Use smaller segments (`nagle tune HOST` finds the largest that work):", Means::restart, diagnosis.cure}};
    case Cause::unreachable:
      return {{"To give up sooner, so that the program can try another address (prefer=ipv4 skips a broken IPv6):",
               Means::restart, diagnosis.cure}};
    case Cause::dead_peer:
      return {{"TCP waits for about 15 minutes. To give up sooner (add keepalive=30s for an idle connection):",
               Means::attach, diagnosis.cure}};
    default: return {};
  }
}

std::string command_for(const Remedy& remedy, std::optional<pid_t> pid) {
  if (remedy.means == Means::command) return remedy.action;
  if (!pid || remedy.means == Means::restart) return fmt::format("nagle -p {} CMD", remedy.action);
  return fmt::format("nagle attach {}-p {} {}", remedy.means == Means::follow ? "--follow " : "", remedy.action, *pid);
}

std::string advice_for_next_run(const Diagnosis& diagnosis) {
  const auto sentence = [](const Remedy& remedy) {
    return remedy.action.empty() ? remedy.text : remedy.text + ' ' + command_for(remedy, std::nullopt);
  };
  return join(map_each(remedies_for(diagnosis), sentence), ". ");
}

}  // namespace nagle
