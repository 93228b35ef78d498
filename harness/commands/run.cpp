#include <csignal>

#include "commands/commands.hpp"
#include "launch/describe.hpp"
#include "launch/program.hpp"
#include "monitor/reports.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "support/process.hpp"

namespace nagle {
namespace {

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
  if (const auto obstacle = preload_obstacle(options.command.front())) warn(printable(*obstacle));
  if (options.stats) exit_like(run_with_statistics(command));
  execute(command);
}

}  // namespace nagle
