#include "measure/run.hpp"

#include <fcntl.h>

#include <filesystem>
#include <set>

#include "launch/preload.hpp"
#include "measure/server.hpp"
#include "monitor/busiest.hpp"
#include "monitor/history.hpp"
#include "monitor/reports.hpp"
#include "remedy/remedy.hpp"
#include "supervise/page.hpp"
#include "supervise/supervisor.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"

namespace nagle::measure {
namespace {

using Pause = std::chrono::milliseconds;

std::string route(const Endpoint& from, const Endpoint& to) {
  return Message::of(from.print(), ' ', to.print()).c_str();
}

Usage usage_of(const Observation& seen) {
  std::set<std::string> senders;
  for (const Report& report : seen.reports) senders.insert(route(report.local, report.peer));

  Usage usage{.cpu_seconds = seen.cpu.count()};
  for (const Report& report : seen.reports) {
    const tcp_info info = report.info();
    const auto sent = static_cast<double>(payload_sent(info));
    const auto received = static_cast<double>(payload_received(info));
    usage.connections += 1;
    usage.unfinished_connections += report.final ? 0 : 1;
    usage.bytes += senders.contains(route(report.peer, report.local)) ? sent : sent + received;
    usage.bytes_sent += sent;
    usage.bytes_received += received;
    usage.segments_sent += info.tcpi_segs_out;
    usage.segments_received += info.tcpi_segs_in;
    usage.acks_sent += info.tcpi_segs_out - info.tcpi_data_segs_out;
    usage.acks_received += info.tcpi_segs_in - info.tcpi_data_segs_in;
    usage.retransmits += info.tcpi_total_retrans;
    usage.timeouts += report.timeouts();
  }
  return usage;
}

Sample busiest_sender(const Observation& seen) {
  if (seen.reports.empty()) return {};
  return sample_of(std::ranges::max(seen.reports, {}, [](const Report& each) { return payload_sent(each.info()); }));
}

/// Puts one process tree under a variant's policy, and collects the counts of its connections. The library reports
/// even the briefest. The supervisor sees those that the library does not reach, and those of a process that is killed.
class Tree {
 public:
  explicit Tree(const Variant& variant) : variant_(variant) {
    if (const auto error = policy_.add_string(variant.policy, "-p")) throw WrongCall(error->c_str());
    // Without a page, the library costs what it does alone.
    const Settings settings = policy_.resolve({}).settings;
    if (settings.limits(Key::upload) || settings.limits(Key::download)) shares_.emplace();
  }

  [[nodiscard]] Command prepared(Command command) const {
    command.environment.merge(standalone_environment(variant_.policy));
    reports_.announce(command.environment);
    announce_supervisor(command.environment);
    if (shares_) shares_->announce(command.environment);
    return command;
  }

  void supervise(pid_t root) {
    const auto ended = [this](Connection& connection, const ChangesFromOutside&) {
      history_.ended(connection);
      seen_[connection.descriptor.inode] = report_of(connection);
    };
    const auto read = [this](Connection& connection) {
      history_.read(connection);
      programs_.read(connection);
    };
    supervisor_.emplace(root, policy_, shares_ ? shares_->page() : nullptr,
                        Supervisor::Listener{.read = read, .ended = ended});
  }

  /// Returns how long to wait for the next step.
  Pause step() {
    if (!supervisor_) return Supervisor::kUsualPause;
    supervisor_->step();
    supervisor_->insist_on_final_counters();
    return supervisor_->pause();
  }

  [[nodiscard]] Observation finish(Seconds cpu, std::optional<Seconds> elapsed = std::nullopt, bool failed = false) {
    const RunEnd end{elapsed ? start_ + std::chrono::duration_cast<Duration>(*elapsed) : now(), cpu, failed};
    if (supervisor_) supervisor_->finish();
    std::vector<Report> reports = reports_.read();
    for (Report& report : reports) {
      history_.add(report);
      auto outside = seen_.extract(report.inode);
      if (outside && !report.final) report = outside.mapped();
    }
    for (const auto& [inode, report] : seen_) reports.push_back(report);
    return {cpu, std::move(reports), history_.finish(end), programs_.lineage({})};
  }

 private:
  const Variant& variant_;
  Policy policy_;
  std::optional<PagePublisher> shares_;
  ReportFile reports_;
  std::map<std::uint64_t, Report> seen_;  ///< from outside, by inode
  Time start_ = now();
  History history_{start_};
  BusiestProgram programs_;
  std::optional<Supervisor> supervisor_;
};

/// The command stays in the terminal's process group, where ssh can ask for a passphrase. `step` is called with its pid
/// when it has started, and again after each pause that it returns.
Captured run_to_success(Command command, std::string_view role, const std::function<Pause(pid_t)>& step) {
  const Descriptor nothing = null_device();
  command.output = nothing.get();
  Captured result = capture(std::move(command), [&step](Child& child) {
    const Pause pause = step(child.pid());
    Descendants::reap_orphans(child.pid());
    return child.wait_for(pause).has_value();
  });
  if (result.exit.succeeded()) return result;
  throw Failure(with_output(fmt::format("{} ended with {}", role, result.exit.describe()), result.errors));
}

}  // namespace

Run run_of(Seconds elapsed, const Observation& command, const Observation& server) {
  const Sample ours = busiest_sender(command);
  const Sample theirs = busiest_sender(server);
  const auto& [sending, receiving] = command.judgement.limits;
  // A tunnel sends on a little more than it is given; only in a download is the server the sender that matters.
  const bool download = payload_sent(theirs.info) > 2 * payload_sent(ours.info);
  const bool waits = is_wait(sending.cause) || sending.cause == Cause::round_trips;
  return {.seconds = elapsed.count(),
          .command = usage_of(command),
          .server = usage_of(server),
          .sender = download ? theirs : ours,
          .limit = download && !waits ? server.judgement.limits.sending : sending,
          .receive_limit = receiving,
          .judgement = command.judgement,
          .programs = command.programs};
}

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
    run_to_success(prepare, "--prepare", [](pid_t) { return Supervisor::kUsualPause; });
  }

  Tree served(variant);
  std::optional<Server> server;
  if (!plan.serve.empty()) {
    server.emplace(served.prepared(fill_script(plan.serve, variant.point)));
    served.supervise(server->pid());
  }

  const Descriptor input = open_input(fill(plan.input, variant.point));
  Command command{.arguments = fill(plan.command, variant.point), .input = input.get()};
  Tree subject(variant);
  const auto supervise = [&, started = false](pid_t pid) mutable {
    if (!std::exchange(started, true)) {
      subject.supervise(pid);
      return Supervisor::kUsualPause;
    }
    if (server) server->trim_output();
    return std::min(subject.step(), served.step());
  };
  Captured timed;
  try {
    timed = run_to_success(subject.prepared(std::move(command)), "the command", supervise);
  } catch (const Failure& failure) {
    // A server that has crashed is the likelier cause, so both are reported.
    try {
      if (server) server->stop();
    } catch (const Failure& crash) {
      throw Failure(fmt::format("{}\n  and {}", failure.what(), crash.what()));
    }
    if (const Diagnosis hang = subject.finish({}, std::nullopt, true).judgement.main();
        is_wait(hang.cause) && hang.sure)
      throw Failure(fmt::format("{}\n  {}\n  {}", failure.what(), explain(hang), advice_for_next_run(hang)));
    throw;
  }
  const auto server_cpu = server ? server->stop() : Seconds::zero();
  return run_of(timed.elapsed, subject.finish(timed.exit.cpu, timed.elapsed), served.finish(server_cpu));
}

}  // namespace nagle::measure
