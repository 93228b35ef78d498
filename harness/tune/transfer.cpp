#include "tune/transfer.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/uio.h>

#include <algorithm>
#include <csignal>
#include <random>
#include <thread>

#include "launch/preload.hpp"
#include "monitor/monitor.hpp"
#include "monitor/reports.hpp"
#include "support/failure.hpp"
#include "sys/kernel.hpp"
#include "tune/pace.hpp"

namespace nagle::tune {
namespace {

constexpr auto kTick = 40ms;
constexpr auto kLongestLogin = 30s;
constexpr std::size_t kBlock = 1024 * 1024;

/// A block of random bytes. Sending it again and again is safe, since ssh's compression looks back only 32 KiB.
std::span<char> random_block() {
  static std::vector<char> bytes = [] {
    std::vector<char> block(kBlock);
    std::mt19937 random(std::random_device{}());
    std::ranges::generate(block, [&random] { return static_cast<char>(random()); });
    return block;
  }();
  return bytes;
}

std::string remote_command(const Target& target, Flow flow) {
  if (flow == Flow::upload) return fmt::format("echo {} && cat >/dev/null", kReady);
  // Once encrypted, zeros are as incompressible as anything, and they cost the far end no CPU.
  return fmt::format("echo {} && cat /dev/{}", kReady, target.compresses ? "urandom" : "zero");
}

/// An ssh that this process feeds and reads.
class Session {
 public:
  Session(const Target& target, const Variant& variant) : flow_(variant.flow), child_(command(target, variant)) {
    output_.writer.close();
    // input_.reader stays open here, so that an ssh that dies raises no SIGPIPE.
    for (const int pipe : {input_.writer.get(), output_.reader.get()}) fcntl(pipe, F_SETPIPE_SZ, kBlock);
  }
  ~Session() { child_.send(SIGKILL); }

  [[nodiscard]] pid_t pid() const { return child_.pid(); }
  [[nodiscard]] bool ended() const { return ended_; }
  /// Payload that went into ssh, or came out.
  [[nodiscard]] std::uint64_t moved() const { return moved_; }
  [[nodiscard]] std::string errors() const { return errors_in(read_all(log_.get())); }

  bool await_login(Clock::time_point deadline) {
    for (std::string seen; !ended_ && Clock::now() < deadline;) {
      seen.append(exchange(false));
      if (seen.find(kReady) != std::string::npos) return true;
      seen.erase(0, seen.size() - std::min(seen.size(), kReady.size()));
    }
    return false;
  }

  void pump_until(Clock::time_point time) {
    while (!ended_ && Clock::now() < time) {
      const std::size_t received = exchange(flow_ == Flow::upload).size();
      if (flow_ == Flow::download) moved_ += received;
    }
  }

  [[nodiscard]] std::optional<SshConnection> connection(std::uint64_t cookie) const {
    for (const Report& report : reports_.read()) {
      if (report.cookie != cookie) continue;
      return SshConnection{report.program.data(), report.host.data(), report.peer.address.print().c_str(),
                           report.peer.port};
    }
    return std::nullopt;
  }

  void kill() {
    child_.send(SIGKILL);
    child_.wait();
  }

 private:
  Command command(const Target& target, const Variant& variant) const {
    std::vector<std::string> flags;
    if (!variant.cipher.empty()) flags = {"-c", variant.cipher};
    if (variant.through_nc) flags = {"-o", "ProxyCommand=nc %h %p"};
    Command ssh = ssh_command(target, flags, remote_command(target, variant.flow));
    ssh.environment.merge(standalone_environment(variant.policy()));
    reports_.announce(ssh.environment);
    ssh.input = input_.reader.get();
    ssh.output = output_.writer.get();
    ssh.errors = log_.get();
    return ssh;
  }

  /// Waits briefly, feeds ssh if `sending`, and returns what it printed.
  std::string_view exchange(bool sending) {
    std::array<pollfd, 2> streams{
        {{output_.reader.get(), POLLIN, 0}, {sending ? input_.writer.get() : -1, POLLOUT, 0}}};
    poll(streams.data(), streams.size(), 10);
    throw_if_interrupted();
    if (streams[1].revents != 0) {
      // vmsplice avoids a copy, which would take CPU from the ssh that is being measured.
      const std::span<char> rest = random_block().subspan(moved_ % kBlock);
      const iovec piece{rest.data(), rest.size()};
      moved_ += static_cast<std::uint64_t>(std::max<ssize_t>(vmsplice(streams[1].fd, &piece, 1, SPLICE_F_NONBLOCK), 0));
    }
    if (streams[0].revents == 0) return {};
    const ssize_t count = read(streams[0].fd, received_.data(), received_.size());
    ended_ = count == 0;
    return {received_.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))};
  }

  Flow flow_;
  Pipe input_;
  Pipe output_;
  Descriptor log_ = memory_file();
  ReportFile reports_;
  Child child_;
  std::vector<char> received_ = std::vector<char>(kBlock);
  std::uint64_t moved_ = 0;
  bool ended_ = false;
};

double progress_of(const Sample& sample, Flow flow) {
  return static_cast<double>(flow == Flow::upload ? sample.bytes_delivered() : sample.info.tcpi_bytes_received);
}

/// ssh's busiest connection, with the CPU demand of its busiest process: behind a proxy, that need not be the owner.
Connection busiest_connection(Monitor& monitor, const Session& session) {
  // A proxy can use UDP, or another process's connection. Then only ssh's own progress shows.
  Connection busiest;
  busiest.last.sample.time = Clock::now();
  busiest.last.sample.info.tcpi_bytes_acked = busiest.last.sample.info.tcpi_bytes_received = session.moved();
  if (const auto& connections = monitor.poll(); !connections.empty()) {
    busiest = std::ranges::max(connections, {}, [](const Connection& each) {
      return progress_of(each.last.sample, Flow::upload) + progress_of(each.last.sample, Flow::download);
    });
  }
  for (const Process& process : process_tree(session.pid())) {
    busiest.last.cpu = std::max(busiest.last.cpu, cpu_demand(process.pid));
  }
  return busiest;
}

/// After a plain close the kernel would go on sending what ssh had queued, into the next run. So the connections are
/// reset or, where the system does not allow that, given time to drain.
void end_session(Session& session, Monitor& monitor, std::uint64_t cookie, Clock::time_point deadline) {
  try {
    for (Connection& connection : monitor.poll()) {
      monitor.with_socket(connection, [](int fd) { kernel::set_option(fd, SOL_SOCKET, SO_LINGER, linger{1, 0}); });
    }
    session.kill();
  } catch (const Failure&) {
    session.kill();
    const auto drains = [cookie](const TcpSocket& each) {
      return each.cookie == cookie && each.sample.info.tcpi_notsent_bytes > 0;
    };
    for (; Clock::now() + kTick < deadline && std::ranges::any_of(tcp_sockets(), drains); throw_if_interrupted()) {
      std::this_thread::sleep_for(kTick);
    }
  }
}

}  // namespace

std::optional<Run> transfer(const Target& target, const Variant& variant, Seconds run_time,
                            Clock::time_point deadline) {
  Session session(target, variant);
  if (!session.await_login(std::min(deadline, Clock::now() + kLongestLogin))) {
    if (Clock::now() >= deadline) return std::nullopt;
    return Run{.variant = variant, .failure = "the login failed" + session.errors()};
  }

  Monitor monitor(session.pid());
  Connection connection = busiest_connection(monitor, session);
  std::vector<Reading> readings{connection.last};
  std::vector<Checkpoint> checkpoints{{{}, progress_of(connection.last.sample, variant.flow)}};
  const Time start = connection.last.sample.time;
  Interval interval;
  while (!interval.enough && Clock::now() + kTick < deadline) {
    session.pump_until(Clock::now() + kTick);
    if (session.ended()) return Run{.variant = variant, .failure = "ssh ended early" + session.errors()};
    connection = busiest_connection(monitor, session);
    const Sample& sample = connection.last.sample;
    // While a lost packet is awaited, what arrives is not counted yet. An interval must not start or end then.
    if (const double bytes = progress_of(sample, variant.flow); bytes > checkpoints.back().bytes) {
      readings.push_back(connection.last);
      checkpoints.push_back({sample.time - start, bytes});
    }
    interval = latest_interval(checkpoints, sample.time - start, sample.min_rtt(), run_time);
  }

  Run run{.variant = variant, .steady = interval.steady, .connection = session.connection(connection.cookie)};
  end_session(session, monitor, connection.cookie, deadline);
  if (!interval.enough) return std::nullopt;
  if (checkpoints.size() == 1) return Run{.variant = variant, .failure = "no data got through" + session.errors()};
  run.evidence = evidence_between(readings[interval.from], readings.back(), "ssh");
  run.diagnosis = variant.flow == Flow::upload ? diagnose(run.evidence) : diagnose_download(run.evidence);
  return run;
}

}  // namespace nagle::tune
