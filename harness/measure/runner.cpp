#include "measure/runner.hpp"

#include <fcntl.h>

#include <csignal>
#include <filesystem>

#include "launch/preload.hpp"
#include "measure/server.hpp"
#include "monitor/reports.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "support/procfs.hpp"

namespace nagle::measure {
namespace {

struct Timed {
  Seconds elapsed;
  Seconds cpu;
};

/// The command stays in the terminal's group, where ssh can ask for a passphrase.
Timed run_to_success(Command command, std::string_view role) {
  const Descriptor nothing = null_device();
  const Descriptor errors = memory_file();
  if (command.input < 0) command.input = nothing.get();
  command.output = nothing.get();
  command.errors = errors.get();

  const auto start = Clock::now();
  Child child(command);
  try {
    const Exit exit = child.wait();
    const auto end = Clock::now();
    if (exit.succeeded()) return {end - start, exit.cpu};
    throw Failure(with_output(fmt::format("{} ended with {}", role, exit.describe()), read_all(errors.get())));
  } catch (const Interrupted&) {
    for (const Process& process : process_tree(child.pid())) kill(process.pid, SIGTERM);
    throw;
  }
}

Command under(const Variant& variant, const ReportFile& reports, Command command) {
  command.environment.merge(standalone_environment(variant.policy));
  reports.announce(command.environment);
  return command;
}

}  // namespace

Descriptor open_input(const std::string& path) {
  if (path.empty()) return null_device();
  std::error_code ignored;
  const std::filesystem::file_status status = std::filesystem::status(path, ignored);
  if (is_directory(status)) throw Failure(fmt::format("--input: '{}' is a directory", path));
  if (is_fifo(status) || is_socket(status) || path == "-") {
    throw Failure(fmt::format("--input: '{}' is a stream, which only one run could read; save it to a file", path));
  }
  const std::string what = fmt::format("read --input '{}'", path);
  return Descriptor(checked(open(path.c_str(), O_RDONLY | O_CLOEXEC), what));
}

Run run_once(const Plan& plan, const Variant& variant) {
  if (!plan.prepare.empty()) {
    Command prepare = fill_script(plan.prepare, variant.point);
    prepare.environment.merge(environment_without_library());
    run_to_success(prepare, "--prepare");
  }

  const ReportFile server_reports;
  std::optional<Server> server;
  if (!plan.serve.empty()) server.emplace(under(variant, server_reports, fill_script(plan.serve, variant.point)));

  const Descriptor input = open_input(fill(plan.input, variant.point));
  Command command{.arguments = fill(plan.command, variant.point), .input = input.get()};
  const ReportFile reports;
  Timed timed{};
  try {
    timed = run_to_success(under(variant, reports, std::move(command)), "the command");
  } catch (const Failure& failure) {
    // A server that has crashed is the likelier cause, so both are told.
    try {
      if (server) server->stop();
    } catch (const Failure& crash) {
      throw Failure(fmt::format("{}\n  and {}", failure.what(), crash.what()));
    }
    throw;
  }
  const auto server_cpu = server ? server->stop() : Seconds::zero();
  return run_of(timed.elapsed, {timed.cpu, reports.read()}, {server_cpu, server_reports.read()});
}

}  // namespace nagle::measure
