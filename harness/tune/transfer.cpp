#include "tune/transfer.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/uio.h>

#include <algorithm>
#include <csignal>
#include <random>
#include <thread>

#include "inspect/borrow.hpp"
#include "inspect/watch.hpp"
#include "launch/preload.hpp"
#include "launch/reports.hpp"
#include "support/failure.hpp"
#include "sys/kernel.hpp"
#include "tune/pace.hpp"

namespace nagle::tune {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 40ms;
constexpr auto kLongestLogin = 30s;
constexpr std::size_t kBlock = 1024 * 1024;

/// Repeating it is safe: ssh's compression looks back 32 KiB.
std::span<char> noise() {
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

/// An ssh whose streams are ours.
class Session {
 public:
  Session(const Target& target, const Variant& variant) : flow_(variant.flow), child_(command(target, variant)) {
    output_.writer.close();
    // input_.reader stays open here, so that an ssh that dies raises no SIGPIPE.
    for (const int pipe : {input_.writer.get(), output_.reader.get()}) fcntl(pipe, F_SETPIPE_SZ, kBlock);
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { child_.send(SIGKILL); }

  [[nodiscard]] pid_t pid() const { return child_.pid(); }
  [[nodiscard]] bool ended() const { return ended_; }
  /// Payload that went into ssh, or came out.
  [[nodiscard]] std::uint64_t moved() const { return moved_; }
  [[nodiscard]] std::string complaints() const { return complaints_in(read_all(log_.get())); }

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

  [[nodiscard]] std::optional<Carrier> carrier(const TcpSocket& socket) const {
    for (const Report& report : reports_.read()) {
      if (report.cookie != socket.cookie) continue;
      return Carrier{report.program.data(), report.host.data(), socket.peer.address.print().c_str(), socket.peer.port};
    }
    return std::nullopt;
  }

  /// Ends ssh and discards what it had queued. After a plain close the kernel would go on sending that, into the next
  /// run. Returns false if the system does not allow it.
  bool abort(const std::vector<Process>& tree) {
    bool discards = true;
    try {
      for (const BorrowedConnection& connection : borrow_connections(tree)) {
        kernel::set_option(connection.socket.get(), SOL_SOCKET, SO_LINGER, linger{1, 0});
      }
    } catch (const Failure&) {
      discards = false;
    }
    child_.send(SIGKILL);
    child_.wait();
    return discards;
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
      // Without a copy, which would take CPU from the ssh that is being measured.
      const std::span<char> rest = noise().subspan(moved_ % kBlock);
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

double progress_of(const Snapshot& snapshot, Flow flow) {
  const tcp_info& info = snapshot.socket.info;
  return flow == Flow::upload ? bytes_delivered(info) : static_cast<double>(info.tcpi_bytes_received);
}

/// The counters of ssh's connection, and the CPU that its process tree wants.
class Gauge {
 public:
  explicit Gauge(const Session& session)
      : session_(session), tree_(process_tree(session.pid())), owners_(socket_owners(tree_)) {}

  [[nodiscard]] const std::vector<Process>& tree() const { return tree_; }

  [[nodiscard]] Snapshot read() const {
    const std::vector<Snapshot> connections = snapshot_connections(owners_);
    Snapshot now;
    if (connections.empty()) {
      // A proxy can use UDP, or another process's connection. Then only ssh's own progress shows.
      now.socket.info.tcpi_bytes_acked = now.socket.info.tcpi_bytes_received = session_.moved();
      now.time = Clock::now();
    } else {
      now = std::ranges::max(connections, {}, [](const Snapshot& connection) {
        return progress_of(connection, Flow::upload) + progress_of(connection, Flow::download);
      });
    }
    for (const Process& process : tree_) now.cpu = std::max(now.cpu, cpu_demand(process.pid));
    return now;
  }

 private:
  const Session& session_;
  std::vector<Process> tree_;
  Owners owners_;
};

void await_drain(const TcpSocket& socket, Clock::time_point deadline) {
  const auto still_sends = [&socket](const TcpSocket& other) {
    return other.cookie == socket.cookie && other.info.tcpi_notsent_bytes > 0;
  };
  while (Clock::now() + kTick < deadline && std::ranges::any_of(tcp_sockets(), still_sends)) {
    std::this_thread::sleep_for(kTick);
    throw_if_interrupted();
  }
}

}  // namespace

std::optional<Run> transfer(const Target& target, const Variant& variant, Seconds allowance,
                            Clock::time_point deadline) {
  Session session(target, variant);
  if (!session.await_login(std::min(deadline, Clock::now() + kLongestLogin))) {
    if (Clock::now() >= deadline) return std::nullopt;
    return Run{.variant = variant, .failure = "the login failed" + session.complaints()};
  }

  const Gauge gauge(session);
  std::vector<Snapshot> snapshots{gauge.read()};
  std::vector<Mark> marks{{{}, progress_of(snapshots.front(), variant.flow)}};
  const auto start = snapshots.front().time;
  Stretch stretch;
  while (!stretch.enough && Clock::now() + kTick < deadline) {
    session.pump_until(Clock::now() + kTick);
    if (session.ended()) return Run{.variant = variant, .failure = "ssh ended early" + session.complaints()};
    const Snapshot now = gauge.read();
    // While a lost packet is awaited, what arrives is not counted yet. A stretch must not start or end then.
    if (const double bytes = progress_of(now, variant.flow); bytes > marks.back().bytes) {
      snapshots.push_back(now);
      marks.push_back({now.time - start, bytes});
    }
    const tcp_info& info = now.socket.info;
    const std::chrono::microseconds rtt(std::min(info.tcpi_min_rtt, info.tcpi_rtt));
    stretch = latest_stretch(marks, now.time - start, rtt, allowance);
  }

  const TcpSocket& socket = snapshots.back().socket;
  Run run{.variant = variant, .settled = stretch.settled, .carrier = session.carrier(socket)};
  if (!session.abort(gauge.tree())) await_drain(socket, deadline);
  if (!stretch.enough) return std::nullopt;
  if (marks.size() == 1) return Run{.variant = variant, .failure = "no data got through" + session.complaints()};
  run.evidence = evidence_between(snapshots[stretch.from], snapshots.back());
  run.evidence.ssh = true;
  run.diagnosis = variant.flow == Flow::upload ? diagnose(run.evidence) : diagnose_download(run.evidence);
  return run;
}

}  // namespace nagle::tune
