#include "status/survey.hpp"

#include <random>
#include <thread>

#include "live/job_socket.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"

namespace nagle::status {
namespace {

void check_access(pid_t root) {
  const std::vector<Process> tree = process_tree(root);
  if (tree.empty()) throw Failure(fmt::format("there is no process {}", root));
  for (const Process& process : tree) {
    const bool visible = open_sockets(process.pid).has_value();
    if (visible && shares_our_network(process.pid)) continue;
    const std::string problem =
        visible
            ? fmt::format("is in another network namespace; try: sudo nsenter -n -t {0} nagle status {0}", process.pid)
            : "may not be inspected by this user; run this command with sudo";
    const std::string text = fmt::format("{} (pid {}) {}", printable(process.name), process.pid, problem);
    if (process.pid == root) throw Failure(text);
    warn(text);
  }
}

/// A socket belongs to the user who accepted it, so that of an ssh login is root's.
std::size_t count_hidden(const std::vector<Row>& rows) {
  if (geteuid() == 0) return 0;
  std::set<std::uint64_t> shown;
  for (const Row& row : rows) shown.insert(row.connection.cookie);
  return static_cast<std::size_t>(std::ranges::count_if(tcp_sockets(), [&shown](const TcpSocket& socket) {
    return !socket.listening && socket.inode != 0 && socket.user != getuid() && !shown.contains(socket.cookie);
  }));
}

bool is_in_our_job(pid_t pid) {
  const std::optional<JobContact> job = find_job(pid);
  return job && job->is_ours;
}

void put_busiest_first(std::vector<Row>& rows) {
  std::ranges::stable_sort(rows, std::greater{}, [](const Row& row) {
    return std::pair(row.limits.main().cause != Cause::idle, row.rate());
  });
}

}  // namespace

Survey::Survey(std::optional<pid_t> root) : monitor_(root), has_root_(root.has_value()) {
  if (root) check_access(*root);
  starts_empty_ = monitor_.poll().empty();
}

Snapshot Survey::next_second(const Pause& pause) {
  // Several samples fall within a delayed ACK. Their spacing varies, so that they do not keep step with the program.
  std::minstd_rand random(std::random_device{}());
  std::uniform_real_distribution<double> spacing(0.007, 0.013);
  for (const Time end = now() + 1s; now() < end; monitor_.glance()) {
    pause(std::min<Seconds>(Seconds(spacing(random)), end - now()));
  }

  Snapshot snapshot;
  std::vector<Evidence> evidence;
  std::map<pid_t, std::optional<bool>> library;
  for (Connection& connection : monitor_.poll()) {
    if (connection.first.sample.time == connection.last.sample.time) continue;
    const std::optional<Process>& owner = connection.owner;
    if (owner && !library.contains(owner->pid)) library[owner->pid] = has_library(owner->pid);
    snapshot.rows.push_back({connection, {}, owner ? library[owner->pid] : std::nullopt});
    evidence.push_back(connection.evidence());
    if (!connection.needs_longer_period()) connection.first = connection.last;
  }
  const std::vector<Limits> limits = judge(std::move(evidence));
  std::map<pid_t, std::pair<Lineage, bool>> owners;
  for (std::size_t at = 0; at < limits.size(); ++at) {
    Row& row = snapshot.rows[at];
    row.limits = limits[at];
    if (!row.connection.owner || row.limits.main().cause == Cause::idle) continue;
    const auto [entry, is_new] = owners.try_emplace(row.connection.owner->pid);
    if (is_new) entry->second = {lineage_of(entry->first), is_in_our_job(entry->first)};
    std::tie(row.programs, row.is_in_job) = entry->second;
  }
  put_busiest_first(snapshot.rows);
  if (!has_root_ || snapshot.rows.empty()) snapshot.hidden = count_hidden(snapshot.rows);
  snapshot.drops = read_drops();
  return snapshot;
}

std::vector<BoundSocket> Survey::read_drops() {
  Registry& registry = monitor_.registry();
  registry.read_bound();
  std::vector<BoundSocket> sockets = registry.bound().with_drops();
  std::erase_if(sockets, [&](const BoundSocket& socket) { return !registry.bound().open().contains(socket.inode); });
  return sockets;
}

Snapshot Survey::settled() {
  if (starts_empty_) return {.rows = {}, .hidden = count_hidden({}), .drops = read_drops()};
  const auto sleep = [](Seconds time) { std::this_thread::sleep_for(time); };
  const auto is_thin = [](const Row& row) { return !row.limits.main().sure; };
  Snapshot snapshot = next_second(sleep);
  for (int more = 0; more < 2 && std::ranges::any_of(snapshot.rows, is_thin); ++more) {
    std::unordered_map<std::uint64_t, Row> later;
    for (Row& row : next_second(sleep).rows) later.emplace(row.connection.cookie, std::move(row));
    // A transfer that has ended in the meantime keeps what was seen of it.
    for (Row& row : snapshot.rows) {
      const auto found = later.find(row.connection.cookie);
      if (found == later.end()) continue;
      const Cause was = row.limits.main().cause;
      if (found->second.limits.main().cause != Cause::idle || was == Cause::idle || is_thin(row)) row = found->second;
    }
    put_busiest_first(snapshot.rows);
  }
  return snapshot;
}

}  // namespace nagle::status
