#include "summary/drops.hpp"

#include "policy/values.hpp"
#include "support/format.hpp"

namespace nagle {
namespace {

std::int64_t core_setting(std::string_view name) {
  return number_in(read_proc(fmt::format("/proc/sys/net/core/{}", name)));
}

}  // namespace

std::string explain_drops(const BoundSocket& socket) {
  const std::string who = fmt::format("{} (pid {})", printable(socket.held.process.name), socket.held.process.pid);
  if (socket.kind == BoundKind::udp) {
    return fmt::format("{} has dropped {} on {} since it opened that UDP socket, whose buffer is {}.", who,
                       counted(socket.drops, "datagram"), socket.local.print().view(),
                       format_bytes(socket.receive_buffer));
  }
  return fmt::format(
      "{} listens on {} with a queue of {}. It has dropped {} since it began, and a caller that is dropped waits a "
      "second or more.",
      who, socket.local.print().view(), socket.backlog, counted(socket.drops, "handshake packet"));
}

Advice advice_on_drops(const BoundSocket& socket, std::optional<pid_t> pid) {
  constexpr std::int64_t kAmpleBacklog = 1024;
  constexpr std::int64_t kAmpleBuffer = 4 << 20;
  const bool is_udp = socket.kind == BoundKind::udp;
  const Option& option = option_of(socket.queue_key());
  const std::string_view ceiling = is_udp ? "rmem_max" : "somaxconn";
  const std::int64_t present = socket.shown(option.key).value_or(Value{}).number;
  const std::int64_t most = core_setting(ceiling);
  std::int64_t wanted = std::min(std::max(is_udp ? kAmpleBuffer : kAmpleBacklog, 4 * present), option.most);
  if (!is_udp && most > present) wanted = std::min(wanted, most);

  std::string text =
      is_udp ? "A larger buffer bridges the reader's pauses, though it cannot help one that is always too slow"
             : "If the queue still overflows, a longer one lets callers wait their turn";
  if (wanted > most && most > 0) {
    text += fmt::format(". {} needs `sudo sysctl net.core.{}={}` first", is_udp ? "Without root, it" : "It", ceiling,
                        wanted);
  }
  const std::string item = fmt::format("{}={}", option.name, print_value(option, Value::of(wanted)).view());
  return {
      text + ':',
      command_for({.cause = Cause::idle, .applies = always, .text = {}, .means = Remedy::Means::attach, .action = item},
                  pid)};
}

Json json_of_drops(const std::vector<BoundSocket>& sockets, bool is_running) {
  Json list = Json::array();
  for (const BoundSocket& socket : sockets) {
    const Process& holder = socket.held.process;
    list.push_back(
        {{"pid", holder.pid},
         {"program", holder.name},
         {"local", socket.local.print().view()},
         {"dropped", socket.drops},
         {"key", option_of(socket.queue_key()).name},
         {"advice", advice_on_drops(socket, is_running ? std::optional(holder.pid) : std::nullopt).sentence()}});
  }
  return list;
}

}  // namespace nagle
