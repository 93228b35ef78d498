#include "measure/server.hpp"

#include <algorithm>
#include <set>
#include <thread>

#include "monitor/sockets.hpp"
#include "support/failure.hpp"
#include "support/format.hpp"
#include "support/procfs.hpp"

namespace nagle::measure {
namespace {

constexpr auto kListenWithin = 20s;
constexpr auto kIdleWithin = 2s;
constexpr auto kPollInterval = 10ms;

Command in_background(Command command, const Descriptor& input, const OutputTail& output) {
  command.input = input.get();
  command.output = command.errors = output.descriptor();
  command.own_group = true;  // scripts often end with `kill 0`
  return command;
}

bool listens(pid_t root) {
  std::set<std::uint64_t> inodes;
  for (const Process& process : process_tree(root)) {
    for (const auto& socket : open_sockets(process.pid).value_or(std::vector<OpenSocket>{}))
      inodes.insert(socket.inode);
  }
  return std::ranges::any_of(tcp_sockets(),
                             [&](const auto& each) { return each.listening && inodes.contains(each.inode); });
}

/// A script may start several servers, and the first to listen need not be the one that the command calls.
void await_idle(pid_t root, int idle_polls, const OutputTail& output) {
  const auto deadline = Clock::now() + kIdleWithin;
  for (int idle = 0; idle < idle_polls && Clock::now() < deadline; throw_if_interrupted()) {
    std::this_thread::sleep_for(kPollInterval);
    output.trim();
    idle = std::ranges::any_of(process_tree(root), &Process::running) ? 0 : idle + 1;
  }
}

}  // namespace

Server::Server(Command command) : reaper_(in_background(std::move(command), null_device(), output_)) {
  for (const auto deadline = Clock::now() + kListenWithin; !listens(reaper_.pid()); throw_if_interrupted()) {
    if (reaper_.ends_within(kPollInterval)) fail("ended with " + reaper_.finish().describe() + " before it listened");
    trim_output();
    if (Clock::now() > deadline) fail(fmt::format("listened on no TCP port within {} s", kListenWithin.count()));
  }
  await_idle(reaper_.pid(), 15, output_);  // longer than the pauses that delayed ACKs put into a tunnel's login
  for (const Process& process : process_tree(reaper_.pid())) {
    startup_cpu_ += cpu_of_reaped_children(process.pid) + (process.pid == reaper_.pid() ? 0s : cpu_used(process.pid));
  }
}

void Server::fail(const std::string& what) const { throw Failure(with_output("--serve " + what, output_.text())); }

Seconds Server::stop() {
  await_idle(reaper_.pid(), 2, output_);
  const Exit exit = reaper_.finish();
  if (!exit.succeeded()) fail("ended with " + exit.describe());
  return std::max(exit.cpu - startup_cpu_, Seconds::zero());
}

}  // namespace nagle::measure
