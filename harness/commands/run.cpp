// nagle run: starts a command under the library and, with --stats, describes its connections.
#include <algorithm>
#include <csignal>
#include <map>
#include <span>

#include "commands/commands.hpp"
#include "launch/binding.hpp"
#include "launch/preflight.hpp"
#include "monitor/reports.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "support/process.hpp"

namespace nagle {
namespace {

std::string heading_of(const Report& report) {
  const std::string_view host = report.host.data();
  const bool named = !host.empty() && host != report.peer.address.print().view();
  return printable(fmt::format("{}[{}] {} {} {}{}", report.program.data(), report.pid, report.local.print().view(),
                               report.direction == Direction::out ? "->" : "<-", report.peer.print().view(),
                               named ? fmt::format(" ({})", host) : ""));
}

std::string counters_of(const Report& report) {
  if (!report.final) return "no counts: the process was killed, or still holds the connection";
  const Sample sample = sample_of(report);
  const tcp_info& info = sample.info;
  if (!has_connected(info)) return "it never connected";
  return fmt::format("sent {} in {}, received {} in {}\n  {}, round trip {} (least {})",
                     format_bytes(static_cast<double>(payload_sent(info))), counted(info.tcpi_segs_out, "segment"),
                     format_bytes(static_cast<double>(payload_received(info))), counted(info.tcpi_segs_in, "segment"),
                     counted(info.tcpi_total_retrans, "retransmit"), format_time(sample.rtt()),
                     format_time(sample.min_rtt()));
}

std::string options_of(const Report& report) {
  Rows rows{{"", "option", "program asked", "policy", "granted"}};
  for (const Option& option : kOptions) {
    const auto& [asked, policy, granted] = report.options.get(option.key);
    if (!asked.is_set() && !policy.is_set()) continue;
    const auto cell = [&option](const Value& value) -> std::string {
      return value.is_set() ? print_value(option, value).c_str() : "-";
    };
    rows.push_back({"", std::string(option.name), cell(asked), cell(policy), cell(granted)});
  }
  return rows.size() > 1 ? format_table(rows, "lllll") : "  neither the program nor the policy set an option\n";
}

/// Its counters, then each option that the program or the policy set.
std::string description_of(const Report& report) {
  return fmt::format("\n{}\n  {}\n{}", heading_of(report), counters_of(report), options_of(report));
}

std::uint64_t bytes_moved(const Report& report) {
  return payload_sent(report.info()) + payload_received(report.info());
}

/// Describes each connection or, if there are too many to read, gives totals and describes the busiest.
class ConnectionStatistics {
 public:
  void add(const Report& report) {
    ++count_;
    const bool out = report.direction == Direction::out;
    // The client's port differs each time, so connections are told apart by the server's end.
    Group& group =
        groups_[{report.program.data(), out ? "to " : "on ", (out ? report.peer : report.local).print().c_str()}];
    const tcp_info info = report.info();
    group.connections += 1;
    group.sent += static_cast<double>(payload_sent(info));
    group.received += static_cast<double>(payload_received(info));
    group.retransmits += info.tcpi_total_retrans;
    if (!report.final) ++uncounted_;
    if (report.final && !has_connected(info)) ++never_connected_;

    if (count_ == kMostDescribed + 1) keep_busiest();
    if (count_ > kMostDescribed && bytes_moved(report) <= bytes_moved(described_.back())) return;
    described_.push_back(report);
    if (count_ > kMostDescribed) keep_busiest();
  }

  [[nodiscard]] bool empty() const { return count_ == 0; }

  [[nodiscard]] std::string text() const {
    std::string text = fmt::format("nagle: {}\n", counted(static_cast<double>(count_), "TCP connection"));
    if (count_ > kMostDescribed) {
      text += fmt::format("\n{}\nOf more than {}, only the {} that moved most are described.\n", totals(),
                          kMostDescribed, kBusiest);
    }
    return text + join(map_each(described_, description_of), "");
  }

 private:
  static constexpr std::size_t kMostDescribed = 100;
  static constexpr std::size_t kBusiest = 5;
  static constexpr std::size_t kMostGroups = 20;

  struct Group {
    double connections = 0;
    double sent = 0;
    double received = 0;
    double retransmits = 0;
  };
  /// The program, the direction and the server's end.
  using GroupName = std::array<std::string, 3>;

  void keep_busiest() {
    std::ranges::stable_sort(described_, std::greater{}, bytes_moved);
    described_.resize(kBusiest);
  }

  [[nodiscard]] std::string totals() const {
    std::vector<std::pair<GroupName, Group>> groups(groups_.begin(), groups_.end());
    std::ranges::stable_sort(groups, std::greater{}, [](const auto& entry) { return entry.second.connections; });
    if (groups.size() > kMostGroups + 1) {
      Group rest;
      for (const auto& [name, group] : std::span(groups).subspan(kMostGroups)) {
        for (const auto field : {&Group::connections, &Group::sent, &Group::received, &Group::retransmits}) {
          rest.*field += group.*field;
        }
      }
      const std::string others = counted(static_cast<double>(groups.size() - kMostGroups), "other");
      groups.resize(kMostGroups);
      groups.push_back({{"", "", others}, rest});
    }
    Rows rows{{"program", "server", "connections", "sent", "received", "retransmits"}};
    for (const auto& [name, group] : groups) {
      rows.push_back({name[0], name[1] + name[2], format_count(group.connections), format_bytes(group.sent),
                      format_bytes(group.received), format_count(group.retransmits)});
    }
    std::string text = format_table(rows, "llrrrr");
    if (never_connected_ > 0) text += fmt::format("{} never connected.\n", format_count(never_connected_));
    if (uncounted_ > 0) {
      text += fmt::format("No counts for {}: the process was killed, or still holds the connection.\n",
                          format_count(uncounted_));
    }
    return text;
  }

  std::size_t count_ = 0;
  double never_connected_ = 0;
  double uncounted_ = 0;
  std::map<GroupName, Group> groups_;
  std::vector<Report> described_;
};

Exit run_with_statistics(Command command) {
  const ReportFile file;
  file.announce(command.environment);
  const Exit exit = Child(command).wait_forwarding_signals();
  std::signal(SIGPIPE, SIG_IGN);  // a reader that has gone must not change the exit status
  ConnectionStatistics statistics;
  file.visit([&statistics](const Report& report) { statistics.add(report); });
  const std::string text =
      statistics.empty() ? "nagle: " + printable(explain_no_connection(command.arguments)) + '\n' : statistics.text();
  std::fputs(text.c_str(), stderr);
  return exit;
}

}  // namespace

int run_command(const RunOptions& options) {
  Policy policy;
  load_policy(options.policy, policy);
  require_library_for_binding(policy, options.command.front());
  const Command command{options.command, layered_environment(options.policy)};
  if (const auto obstacle = preload_obstacle(options.command.front())) warn(printable(obstacle->advice()));
  if (options.stats) exit_like(run_with_statistics(command));
  execute(command);
}

}  // namespace nagle
