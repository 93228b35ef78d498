// nagle status: live connections, and what limits each.
#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <thread>

#include "commands/commands.hpp"
#include "inspect/watch.hpp"
#include "policy/values.hpp"
#include "support/descriptor.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"

namespace nagle {
namespace {

/// In bytes a second: more than a dialogue.
constexpr double kDownloadRate = 64 * 1024;

struct Row {
  Snapshot now;
  Diagnosis diagnosis;
  double receive_rate = 0;
  std::uint32_t retransmits = 0;  ///< while it was watched
  std::optional<bool> library;
};

std::vector<Process> processes_under(pid_t root) {
  std::vector<Process> tree = process_tree(root);
  if (tree.empty()) throw Failure(fmt::format("there is no process {}", root));
  for (const Process& process : tree) {
    std::string problem;
    if (!open_sockets(process.pid)) {
      problem = "may not be inspected by this user; run this command with sudo";
    } else if (!shares_our_network(process.pid)) {
      problem =
          fmt::format("is in another network namespace; try: sudo nsenter -n -t {0} nagle status {0}", process.pid);
    } else {
      continue;
    }
    const std::string text = fmt::format("{} (pid {}) {}", printable(process.name), process.pid, problem);
    if (process.pid == root) throw Failure(text);
    warn(text);
  }
  return tree;
}

/// The busiest first.
std::vector<Row> watch(std::optional<pid_t> root) {
  const Owners owners = socket_owners(root ? processes_under(*root) : all_processes());
  const std::optional<uid_t> user = root ? std::nullopt : std::optional(getuid());
  std::map<std::uint64_t, Snapshot> earlier;
  for (const Snapshot& snapshot : snapshot_connections(owners, user)) earlier[snapshot.socket.cookie] = snapshot;
  if (earlier.empty()) return {};
  std::this_thread::sleep_for(std::chrono::seconds(1));

  std::vector<Row> rows;
  std::map<pid_t, std::optional<bool>> library;
  for (const Snapshot& now : snapshot_connections(owners, user)) {
    if (!earlier.contains(now.socket.cookie)) continue;
    const Snapshot& before = earlier.at(now.socket.cookie);
    const Evidence evidence = evidence_between(before, now);
    const auto received =
        static_cast<double>(now.socket.info.tcpi_bytes_received - before.socket.info.tcpi_bytes_received);
    if (now.owner && !library.contains(now.owner->pid)) library[now.owner->pid] = has_library(now.owner->pid);
    rows.push_back({now, diagnose(evidence), received / evidence.period.count(),
                    now.socket.info.tcpi_total_retrans - before.socket.info.tcpi_total_retrans,
                    now.owner ? library[now.owner->pid] : std::nullopt});
  }
  std::ranges::stable_sort(rows, std::greater{}, [](const Row& row) { return row.diagnosis.rate + row.receive_rate; });
  return rows;
}

std::string marking_of(const Row& row) {
  return print_value(option_of(Key::tos), Value::of(row.now.socket.tos)).c_str();
}

/// Empty if no policy would help.
std::string attach_line(const Row& row) {
  if (row.diagnosis.cure.empty() || !row.now.owner) return "";
  return fmt::format("nagle attach -p {} {}", row.diagnosis.cure, row.now.owner->pid);
}

std::string as_text(const std::vector<Row>& rows) {
  if (rows.empty()) return "No TCP connections.\n";
  std::vector<std::vector<std::string>> table{{"pid", "program", "peer", "sending", "receiving", "rtt", "retransmits",
                                               "congestion", "tos", "library", "limit"}};
  std::string notes;
  for (const Row& row : rows) {
    const auto& [socket, owner, cpu, time] = row.now;
    const std::string name = owner ? owner->name : "?";
    const Cause cause = row.diagnosis.cause;
    const std::string_view loaded = row.library.value_or(false) ? "yes" : "no";
    table.push_back({owner ? std::to_string(owner->pid) : "?", name, socket.peer.print().c_str(),
                     format_rate(std::round(row.diagnosis.rate)), format_rate(std::round(row.receive_rate)),
                     format_time(row.diagnosis.rtt), format_count(socket.info.tcpi_total_retrans), socket.congestion,
                     marking_of(row), std::string(row.library ? loaded : "?"), std::string(cause_word(cause))});
    if (cause == Cause::idle && row.receive_rate >= kDownloadRate) {
      notes += fmt::format("\n{} to {}: It is receiving, and the sender sets the rate.\n", printable(name),
                           socket.peer.print().view());
    }
    if (cause == Cause::idle || cause == Cause::program) continue;
    notes += fmt::format("\n{} to {}: {}\n", printable(name), socket.peer.print().view(), explain(row.diagnosis));
    if (const std::string line = attach_line(row); !line.empty()) {
      notes +=
          fmt::format("{}\n  {}\n",
                      cause == Cause::link ? "Its packets are marked as bulk, which some links hold back. To find out:"
                                           : "To cure it while it runs:",
                      line);
    }
  }
  return format_table(table, "rllrrrrllll") + notes;
}

std::string as_json(const std::vector<Row>& rows) {
  using Json = nlohmann::ordered_json;
  Json connections = Json::array();
  for (const Row& row : rows) {
    const auto& [socket, owner, cpu, time] = row.now;
    const std::string line = attach_line(row);
    connections.push_back({{"pid", owner ? Json(owner->pid) : Json()},
                           {"program", owner ? Json(owner->name) : Json()},
                           {"local", socket.local.print().view()},
                           {"peer", socket.peer.print().view()},
                           {"bytes_sent_per_second", row.diagnosis.rate},
                           {"bytes_received_per_second", row.receive_rate},
                           {"rtt_seconds", row.diagnosis.rtt.count()},
                           {"min_rtt_seconds", row.diagnosis.base_rtt.count()},
                           {"retransmits", socket.info.tcpi_total_retrans},
                           {"recent_retransmits", row.retransmits},
                           {"loss", row.diagnosis.loss},
                           {"congestion", socket.congestion},
                           {"tos", socket.tos},
                           {"library", row.library ? Json(*row.library) : Json()},
                           {"limit", cause_word(row.diagnosis.cause)},
                           {"explanation", explain(row.diagnosis)},
                           {"attach", line.empty() ? Json() : Json(line)}});
  }
  // A process's name need not be UTF-8.
  return Json{{"format", 1}, {"connections", connections}}.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace

int status_command(const StatusOptions& options) {
  const std::vector<Row> rows = watch(options.pid);
  if (options.json != "-") fmt::print("{}", as_text(rows));
  if (!options.json.empty()) write_file(options.json, as_json(rows));
  if (!options.pid && parse_number(options.json)) {
    std::fflush(stdout);
    warn(fmt::format("the JSON went to the file '{0}'; for that process, use --json - {0}", options.json));
  }
  return 0;
}

}  // namespace nagle
