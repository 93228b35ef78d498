// nagle run: starts a command under the library and, with --stats, describes its connections.
#include <csignal>

#include "commands/commands.hpp"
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
    const auto& [asked, policy, granted] = report.options.at(index_of(option.key));
    if (!asked.is_set() && !policy.is_set()) continue;
    const auto cell = [&option](const Value& value) -> std::string {
      return value.is_set() ? print_value(option, value).c_str() : "-";
    };
    rows.push_back({"", std::string(option.name), cell(asked), cell(policy), cell(granted)});
  }
  return rows.size() > 1 ? format_table(rows, "lllll") : "  neither the program nor the policy set an option\n";
}

/// For each connection its counters, then each option that the program or the policy set.
std::string describe_connections(const std::vector<Report>& reports) {
  std::string text = fmt::format("nagle: {}\n", counted(static_cast<double>(reports.size()), "TCP connection"));
  for (const Report& report : reports) {
    text += fmt::format("\n{}\n  {}\n{}", heading_of(report), counters_of(report), options_of(report));
  }
  return text;
}

Exit run_with_statistics(Command command) {
  const ReportFile file;
  file.announce(command.environment);
  const Exit exit = Child(command).wait_forwarding_signals();
  std::signal(SIGPIPE, SIG_IGN);  // a reader that has gone must not change the exit status
  const std::vector<Report> reports = file.read();
  const std::string text = reports.empty() ? "nagle: " + printable(explain_no_connection(command.arguments)) + '\n'
                                           : describe_connections(reports);
  std::fputs(text.c_str(), stderr);
  return exit;
}

}  // namespace

int run_command(const RunOptions& options) {
  Policy policy;
  load_policy(options.policy, policy);
  const Command command{options.command, layered_environment(options.policy)};
  if (const auto obstacle = preload_obstacle(options.command.front())) warn(printable(obstacle->advice()));
  if (options.stats) exit_like(run_with_statistics(command));
  execute(command);
}

}  // namespace nagle
