// Watches live connections from outside for a moment, and diagnoses each.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "diagnose/diagnose.hpp"
#include "inspect/processes.hpp"
#include "inspect/sockets.hpp"

namespace nagle {

/// Who holds each socket, by inode. Of several holders, the one that comes last in `processes`.
using Owners = std::unordered_map<std::uint64_t, Process>;
Owners socket_owners(const std::vector<Process>& processes);

/// One connection at one moment.
struct Snapshot {
  TcpSocket socket;
  std::optional<Process> owner;
  std::chrono::duration<double> cpu{};  ///< the owner's cpu_demand()
  std::chrono::steady_clock::time_point time;
};

/// The connections of these owners, and those of `user` whose owner is hidden.
std::vector<Snapshot> snapshot_connections(const Owners& owners, std::optional<uid_t> user = std::nullopt);

/// What happened on one connection between two moments.
Evidence evidence_between(const Snapshot& earlier, const Snapshot& later);

}  // namespace nagle
