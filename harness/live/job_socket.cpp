#include "live/job_socket.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <random>

#include "monitor/networks.hpp"
#include "policy/values.hpp"
#include "supervise/program.hpp"
#include "support/failure.hpp"
#include "sys/kernel.hpp"

namespace nagle {
namespace {

constexpr std::string_view kPrefix = "nagle-job/";
constexpr int kSocketType = SOCK_SEQPACKET | SOCK_NONBLOCK;

/// It is "nagle-job/START/ROOT/ROOT_START/RANDOM", with the start times of the supervisor and of its tree's root.
struct JobName {
  std::string text;
  std::int64_t start = 0;
  std::int64_t root = 0;
  std::int64_t root_start = 0;
};

template <class Call>
int with_address(const Descriptor& socket, std::string_view name, Call call) {
  sockaddr_un address{AF_UNIX, {}};
  const std::size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address),
              static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length));
}

/// Those in the process's network namespace. Anybody may have made them.
std::vector<JobName> job_names_beside(pid_t pid) {
  const std::string table = read_proc(fmt::format("/proc/{}/net/unix", pid));
  const std::string mark = fmt::format(" @{}", kPrefix);
  std::vector<JobName> names;
  for (std::size_t at = table.find(mark); at != std::string::npos; at = table.find(mark, at + 1)) {
    std::string_view rest = skip(table, at + 2);
    const std::string_view text = take_until(rest, "\n");
    rest = skip(text, kPrefix.size());
    const auto next = [&rest] { return parse_number(take_until(rest, "/")).value; };
    names.push_back({std::string(text), next(), next(), next()});
  }
  return names;
}

std::optional<ucred> peer_of(const Descriptor& socket) {
  return kernel::get_option<ucred>(socket.get(), SOL_SOCKET, SO_PEERCRED);
}

/// What somebody runs after logging in through a server descends from it, but is no part of it.
bool is_part_of_server(pid_t pid, pid_t server) {
  return getsid(pid) == getsid(server) || name_of_process(pid).starts_with(name_of_process(server));
}

/// The job whose supervisor or whose root is `ancestor`.
std::optional<JobContact> job_at(pid_t ancestor, pid_t pid, pid_t neighbour, const std::vector<JobName>& names) {
  const std::int64_t start = start_time(ancestor);
  for (const JobName& name : names) {
    const bool is_root = name.root == ancestor && name.root_start == start;
    if (name.start != start && !is_root) continue;
    Descriptor socket = socket_beside(neighbour, AF_UNIX, kSocketType);
    const std::optional<ucred> peer = with_address(socket, name.text, connect) == 0 ? peer_of(socket) : std::nullopt;
    if (!peer) continue;
    const bool is_ours = geteuid() == 0 || peer->uid == geteuid();
    if (peer->pid == ancestor) return JobContact{std::move(socket), ancestor, false, is_ours};
    // Only root and the process's own user can follow it, whatever another's socket may claim.
    const std::vector<Process> tree = process_tree(ancestor);
    if (is_root && !tree.empty() && (peer->uid == 0 || peer->uid == tree.front().user) &&
        is_part_of_server(pid, ancestor))
      return JobContact{std::move(socket), peer->pid, true, is_ours};
  }
  return std::nullopt;
}

/// In a user namespace, all the users that it does not map have one number.
bool stands_for_strangers(uid_t user) {
  return user == number_in(read_proc("/proc/sys/kernel/overflowuid")) &&
         number_in(read_proc("/proc/self/uid_map"), 2) != UINT32_MAX;
}

}  // namespace

Descriptor listen_for_job(pid_t root) {
  const Descriptor made(socket(AF_UNIX, kSocketType | SOCK_CLOEXEC, 0));
  std::random_device random;
  const std::string name =
      fmt::format("{}{}/{}/{}/{:x}{:x}", kPrefix, start_time(getpid()), root, start_time(root), random(), random());
  if (with_address(made, name, bind) != 0 || listen(made.get(), SOMAXCONN) != 0) return {};
  return Descriptor(fcntl(made.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));  // clear of the standard streams
}

bool may_change_job(const Descriptor& caller) {
  const std::optional<ucred> peer = peer_of(caller);
  return peer && (peer->uid == 0 || (peer->uid == geteuid() && !stands_for_strangers(peer->uid)));
}

std::optional<JobContact> find_job(pid_t pid) {
  const std::vector<JobName> ours = job_names_beside(getpid());
  // A daemon's parents have gone, but its environment still names its supervisor.
  for (const pid_t first : {pid, supervisor_named_by(pid)}) {
    for (pid_t ancestor = first; ancestor > 0; ancestor = parent_of(ancestor)) {
      std::optional<JobContact> job = job_at(ancestor, pid, getpid(), ours);
      if (!job && !shares_our_network(ancestor)) job = job_at(ancestor, pid, ancestor, job_names_beside(ancestor));
      if (job) return job;
    }
  }
  return std::nullopt;
}

void send_reply(const Descriptor& caller, const JobReply& reply) {
  std::string bytes = fmt::format("{:d}{:d}{}", reply.status, reply.is_refusal, reply.text);
  for (const std::string& warning : reply.warnings) bytes += '\0' + warning;
  send(caller.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

JobReply ask_job(const JobContact& job, const std::string& request) {
  constexpr int kPatienceMs = 10'000;
  if (is_stopped(job.supervisor))
    throw Failure(
        fmt::format("the job is stopped (pid {}), so nothing was changed; let it go on first", job.supervisor));
  // If this fails, the reply says why.
  send(job.socket.get(), request.data(), request.size(), MSG_NOSIGNAL);
  pollfd answer{job.socket.get(), POLLIN, 0};
  std::string bytes(256 * 1024, '\0');
  const auto receive = [&] { return recv(job.socket.get(), bytes.data(), bytes.size(), 0); };
  ssize_t length = poll(&answer, 1, kPatienceMs) > 0 ? receive() : -1;
  if (length < 0 && errno == ECONNRESET) length = receive();  // which comes first if the request was never read
  if (length < 2)
    throw Failure(fmt::format("the job's supervisor (pid {}) has ended, or does not answer", job.supervisor));
  std::string_view rest = skip(first(bytes, static_cast<std::size_t>(length)), 2);
  constexpr std::string_view kEnd("\0", 1);
  JobReply reply{.status = bytes[0] - '0', .text = std::string(take_until(rest, kEnd)), .is_refusal = bytes[1] == '1'};
  while (!rest.empty()) reply.warnings.emplace_back(take_until(rest, kEnd));
  return reply;
}

}  // namespace nagle
