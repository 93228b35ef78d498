// nagle status: live connections, and what limits each.
#include <algorithm>
#include <map>
#include <thread>

#include "commands/commands.hpp"
#include "monitor/monitor.hpp"
#include "policy/values.hpp"
#include "support/descriptor.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "support/json.hpp"

namespace nagle {
namespace {

/// A connection that receives this many bytes a second is taken for a download.
constexpr double kDownloadRate = 64 * 1024;

struct Row {
  Connection connection;
  Diagnosis diagnosis;
  double receive_rate = 0;
  std::optional<bool> library;
};

/// Throws if `root` cannot be watched, and warns of each descendant that cannot.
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

/// The connections that last through one second, the busiest first.
std::vector<Row> watch(std::optional<pid_t> root) {
  Monitor monitor(root);
  if (monitor.poll().empty()) return {};
  std::this_thread::sleep_for(1s);

  std::vector<Row> rows;
  std::map<pid_t, std::optional<bool>> library;
  for (const Connection& connection : monitor.poll()) {
    const Evidence evidence = connection.evidence();
    if (evidence.period == Seconds::zero()) continue;
    const std::optional<Process>& owner = connection.owner;
    if (owner && !library.contains(owner->pid)) library[owner->pid] = has_library(owner->pid);
    rows.push_back(
        {connection, diagnose(evidence), diagnose_download(evidence).rate, owner ? library[owner->pid] : std::nullopt});
  }
  std::ranges::stable_sort(rows, std::greater{}, [](const Row& row) { return row.diagnosis.rate + row.receive_rate; });
  return rows;
}

/// Empty if no policy would help.
std::string attach_line(const Row& row) {
  if (row.diagnosis.cure.empty() || !row.connection.owner) return "";
  return fmt::format("nagle attach -p {} {}", row.diagnosis.cure, row.connection.owner->pid);
}

/// What limits the connection, and the cure. Empty if there is nothing to say.
std::string note_on(const Row& row) {
  const Cause cause = row.diagnosis.cause;
  if (cause == Cause::idle && row.receive_rate >= kDownloadRate)
    return "It is receiving, and the sender sets the rate.";
  if (cause == Cause::idle || cause == Cause::program) return "";
  if (attach_line(row).empty()) return explain(row.diagnosis);
  const char* offer = cause == Cause::link ? "Its packets are marked as bulk, which some links hold back. To find out:"
                                           : "To cure it while it runs:";
  return fmt::format("{}\n{}\n  {}", explain(row.diagnosis), offer, attach_line(row));
}

std::string as_text(const std::vector<Row>& rows) {
  if (rows.empty()) return "No TCP connections.\n";
  Rows table{{"pid", "program", "peer", "sending", "receiving", "rtt", "retransmits", "congestion", "tos", "library",
              "limit"}};
  std::string notes;
  for (const Row& row : rows) {
    const std::optional<Process>& owner = row.connection.owner;
    const Sample& sample = row.connection.last.sample;
    const std::string name = owner ? owner->name : "?";
    const std::string_view loaded = row.library.value_or(false) ? "yes" : "no";
    table.push_back({owner ? std::to_string(owner->pid) : "?", name, row.connection.peer.print().c_str(),
                     format_rate(std::round(row.diagnosis.rate)), format_rate(std::round(row.receive_rate)),
                     format_time(row.diagnosis.rtt), format_count(sample.info.tcpi_total_retrans),
                     sample.congestion.c_str(), print_value(option_of(Key::tos), Value::of(sample.tos)).c_str(),
                     std::string(row.library ? loaded : "?"), std::string(cause_word(row.diagnosis.cause))});
    if (const std::string note = note_on(row); !note.empty()) {
      notes += fmt::format("\n{} to {}: {}\n", printable(name), row.connection.peer.print().view(), note);
    }
  }
  return format_table(table, "rllrrrrllll") + notes;
}

std::string as_json(const std::vector<Row>& rows) {
  Json connections = Json::array();
  for (const Row& row : rows) {
    const std::optional<Process>& owner = row.connection.owner;
    const Sample& sample = row.connection.last.sample;
    connections.push_back(
        {{"pid", owner ? Json(owner->pid) : Json()},
         {"program", owner ? Json(owner->name) : Json()},
         {"local", row.connection.local.print().view()},
         {"peer", row.connection.peer.print().view()},
         {"bytes_sent_per_second", row.diagnosis.rate},
         {"bytes_received_per_second", row.receive_rate},
         {"rtt_seconds", row.diagnosis.rtt.count()},
         {"min_rtt_seconds", row.diagnosis.base_rtt.count()},
         {"retransmits", sample.info.tcpi_total_retrans},
         {"recent_retransmits", sample.info.tcpi_total_retrans - row.connection.first.sample.info.tcpi_total_retrans},
         {"loss", row.diagnosis.loss},
         {"congestion", sample.congestion.c_str()},
         {"tos", sample.tos},
         {"library", value_or_null(row.library)},
         {"limit", cause_word(row.diagnosis.cause)},
         {"explanation", explain(row.diagnosis)},
         {"attach", text_or_null(attach_line(row))}});
  }
  return print_json({{"format", 1}, {"connections", connections}});
}

}  // namespace

int status_command(const StatusOptions& options) {
  if (options.pid) check_access(*options.pid);
  const std::vector<Row> rows = watch(options.pid);
  if (options.json != "-") fmt::print("{}", as_text(rows));
  if (!options.json.empty()) write_file(options.json, as_json(rows));
  if (!options.pid && parse_number(options.json)) {
    warn(fmt::format("the JSON went to the file '{0}'; for that process, use --json - {0}", options.json));
  }
  return 0;
}

}  // namespace nagle
