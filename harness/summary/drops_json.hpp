// The `drops` of the summary's JSON and of `status`'s.
#pragma once

#include "remedy/drops.hpp"
#include "support/json.hpp"

namespace nagle {

inline Json json_of_drops(const std::vector<BoundSocket>& sockets, bool is_running) {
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
