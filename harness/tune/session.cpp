#include "tune/session.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/uio.h>

#include <algorithm>
#include <random>
#include <thread>

#include "launch/preload.hpp"
#include "monitor/borrow.hpp"
#include "support/failure.hpp"
#include "sys/kernel.hpp"

namespace nagle::tune {
namespace {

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

}  // namespace

Session::Session(Command ssh, const std::string& policy)
    : child_(wired(std::move(ssh), policy)), monitor_(child_.pid()), buffer_(kBlock) {
  output_.writer.close();
  // input_.reader stays open here, so that an ssh that dies raises no SIGPIPE.
  for (const int pipe : {input_.writer.get(), output_.reader.get()}) fcntl(pipe, F_SETPIPE_SZ, kBlock);
}

Command Session::wired(Command ssh, const std::string& policy) const {
  ssh.environment.merge(standalone_environment(policy));
  reports_.announce(ssh.environment);
  ssh.input = input_.reader.get();
  ssh.output = output_.writer.get();
  ssh.errors = log_.get();
  return ssh;
}

bool Session::await_login(Clock::time_point time) {
  // The line's end tells it from a forced command that only repeats what it was asked to run.
  const std::string line = fmt::format("{}\n", kReady);
  while (!ready_ && !ended_ && Clock::now() < time) {
    greeting_.append(exchange(0));
    ready_ = greeting_.find(line) != std::string::npos;
    greeting_.erase(0, greeting_.size() - std::min(greeting_.size(), line.size()));
  }
  return ready_;
}

void Session::pump_until(Clock::time_point time, std::uint64_t most) {
  while (!ended_ && Clock::now() < time) received_ += exchange(most - sent_).size();
}

/// Waits briefly, feeds ssh at most `most` bytes, and returns what it printed.
std::string_view Session::exchange(std::uint64_t most) {
  std::array<pollfd, 2> streams{{{output_.reader.get(), POLLIN, 0}, {most > 0 ? input_.writer.get() : -1, POLLOUT, 0}}};
  poll(streams.data(), streams.size(), 10);
  throw_if_interrupted();
  if (streams[1].revents != 0) {
    // vmsplice avoids a copy, which would take CPU from the ssh that is being measured.
    const std::span<char> rest = random_block().subspan(sent_ % kBlock);
    const iovec piece{rest.data(), static_cast<std::size_t>(std::min<std::uint64_t>(rest.size(), most))};
    sent_ += static_cast<std::uint64_t>(std::max<ssize_t>(vmsplice(streams[1].fd, &piece, 1, SPLICE_F_NONBLOCK), 0));
  }
  if (streams[0].revents == 0) return {};
  const ssize_t count = read(streams[0].fd, buffer_.data(), buffer_.size());
  ended_ = count == 0;
  return {buffer_.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))};
}

std::optional<SshConnection> Session::describe(std::uint64_t cookie) const {
  for (const Report& report : reports_.read()) {
    if (report.cookie != cookie) continue;
    return SshConnection{report.program.data(), report.host.data(), report.peer.address.print().c_str(),
                         report.peer.port};
  }
  return std::nullopt;
}

void Session::end(Clock::time_point deadline) {
  std::vector<std::uint64_t> draining;
  for (Connection& connection : monitor_.poll()) {
    try {
      kernel::set_option(borrow_socket(monitor_.registry(), connection).get(), SOL_SOCKET, SO_LINGER, linger{1, 0});
    } catch (const Failure&) {
      draining.push_back(connection.cookie);
    }
  }
  child_.send(SIGKILL);
  child_.wait();
  const auto drains = [&draining](const TcpSocket& each) {
    return contains(draining, each.cookie) && each.sample.info.tcpi_notsent_bytes > 0;
  };
  while (!draining.empty() && Clock::now() + kTick < deadline && std::ranges::any_of(tcp_sockets(), drains)) {
    std::this_thread::sleep_for(kTick);
    throw_if_interrupted();
  }
}

}  // namespace nagle::tune
