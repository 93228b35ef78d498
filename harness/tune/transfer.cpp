#include "tune/transfer.hpp"

#include <algorithm>
#include <limits>

#include "diagnose/judge.hpp"
#include "tune/pace.hpp"
#include "tune/session.hpp"

namespace nagle::tune {
namespace {

constexpr auto kLongestLogin = 30s;

Command command_for(const Target& target, const Variant& variant) {
  std::vector<std::string> flags;
  if (!variant.cipher.empty()) flags = {"-c", variant.cipher};
  if (variant.through_nc) flags = {"-o", "ProxyCommand=nc %h %p"};
  // Once encrypted, zeros are as incompressible as anything, and they cost the far end no CPU.
  const char* files = variant.flow == Flow::upload ? ">/dev/null" : target.compresses ? "/dev/urandom" : "/dev/zero";
  return ssh_command(target, flags, fmt::format("echo {} && cat {}", kReady, files));
}

double progress_of(const Sample& sample, Flow flow) {
  return static_cast<double>(flow == Flow::upload ? sample.bytes_delivered() : sample.info.tcpi_bytes_received);
}

/// ssh's busiest connection, with the CPU demand of its busiest process: behind a proxy, that need not be the owner.
Connection busiest_connection(Session& session) {
  // A proxy can use UDP, or another process's connection. Then only ssh's own progress shows.
  Connection busiest;
  busiest.last.sample.time = Clock::now();
  busiest.last.sample.info.tcpi_bytes_acked = session.sent();
  busiest.last.sample.info.tcpi_bytes_received = session.received();
  if (const auto& connections = session.connections(); !connections.empty()) {
    busiest = std::ranges::max(connections, {}, [](const Connection& each) {
      return progress_of(each.last.sample, Flow::upload) + progress_of(each.last.sample, Flow::download);
    });
  }
  for (const Process& process : process_tree(session.pid())) {
    busiest.last.cpu = std::max(busiest.last.cpu, cpu_demand(process.pid));
  }
  return busiest;
}

}  // namespace

std::optional<Run> transfer(const Target& target, const Variant& variant, Seconds run_time,
                            Clock::time_point deadline) {
  const bool upload = variant.flow == Flow::upload;
  Session session(command_for(target, variant), target.in_force(variant).policy());
  const auto failed = [&](const std::string& what) {
    return Run{.variant = variant, .failure = what + errors_in(session.log())};
  };
  if (!session.await_login(std::min(deadline, Clock::now() + kLongestLogin))) {
    if (Clock::now() >= deadline) return std::nullopt;
    return failed("the login failed");
  }

  Connection connection = busiest_connection(session);
  std::vector<Reading> readings{connection.last};
  std::vector<Checkpoint> checkpoints{{{}, progress_of(connection.last.sample, variant.flow)}};
  const Time start = connection.last.sample.time;
  Interval interval;
  while (!interval.enough && Clock::now() + kTick < deadline) {
    session.pump_until(Clock::now() + kTick, upload ? std::numeric_limits<std::uint64_t>::max() : 0);
    if (session.ended()) return failed("ssh ended early");
    connection = busiest_connection(session);
    const Sample& sample = connection.last.sample;
    // While a lost packet is awaited, what arrives is not counted yet. An interval must not start or end then.
    if (const double bytes = progress_of(sample, variant.flow); bytes > checkpoints.back().bytes) {
      readings.push_back(connection.last);
      checkpoints.push_back({sample.time - start, bytes});
    }
    interval = latest_interval(checkpoints, sample.time - start, sample.min_rtt(), run_time);
  }

  Run run{.variant = variant, .steady = interval.steady, .connection = session.describe(connection.cookie)};
  session.end(deadline);
  if (!interval.enough) return std::nullopt;
  if (checkpoints.size() == 1) return failed("no data got through");
  run.evidence = evidence_between(readings[interval.from], readings.back(), "ssh");
  run.evidence.peer_window = target.window;
  const Limits limits = judge(run.evidence);
  run.diagnosis = upload ? limits.sending : limits.receiving;
  return run;
}

}  // namespace nagle::tune
