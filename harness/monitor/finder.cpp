#include "monitor/finder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "sys/text.hpp"

namespace nagle {
namespace {

/// The kernel's counters miss a socket that is passed on, accepted late or closed, and a process that ends. They also
/// miss listeners and UDP sockets, which most programs make as they start, so the first searches come sooner.
constexpr auto kSearchAnyway = 1s;

/// The connections that were ever opened in this network namespace, in either direction. 0 if that is not known.
std::int64_t tcp_opens(const Descriptor& snmp) {
  std::array<char, 4096> text{};
  const ssize_t length = pread(snmp.get(), text.data(), text.size(), 0);
  const std::string_view counters(text.data(), static_cast<std::size_t>(std::max<ssize_t>(length, 0)));
  const std::string_view line = skip(counters, counters.rfind("\nTcp:"));
  return number_in(skip(line, 1), 5) + number_in(skip(line, 1), 6);  // ActiveOpens and PassiveOpens
}

/// Multipath TCP counts too.
bool may_be_tcp(const std::string& protocol) { return protocol.empty() || protocol.find("TCP") != std::string::npos; }

/// While it stays the same, no process has started.
pid_t last_pid_given() { return static_cast<pid_t>(number_in(read_proc("/proc/loadavg"), 4)); }

/// The pids in (`after`, `last`] that may be in use. The kernel counts upwards, and then starts again.
std::vector<pid_t> pids_between(pid_t after, pid_t last) {
  constexpr pid_t kFewerThanListed = 64;
  if (after <= last && last - after <= kFewerThanListed) {
    std::vector<pid_t> pids(static_cast<std::size_t>(last - after));
    std::iota(pids.begin(), pids.end(), after + 1);
    return pids;
  }
  std::vector<pid_t> pids = numbered_entries("/proc");
  std::erase_if(pids,
                [=](pid_t pid) { return after < last ? pid <= after || pid > last : pid <= after && pid > last; });
  return pids;
}

/// Anybody can write the mark, and another user must not gain root's policy by that. A descendant that has changed its
/// user is still in this control group.
bool may_descend_from_us(const Process& process) {
  return process.user == getuid() ||
         read_proc(fmt::format("/proc/{}/cgroup", process.pid)) == read_proc("/proc/self/cgroup");
}

}  // namespace

SocketFinder::SocketFinder(std::optional<pid_t> root)
    : whole_machine_(!root), snmp_(open("/proc/net/snmp", O_RDONLY | O_CLOEXEC)), newest_pid_(getpid()) {
  if (root) members_[*root] = {.process = {}, .start_time = start_time(*root)};
  // As announce_supervisor() writes it.
  if (root == getpid()) mark_ = fmt::format("{0}NAGLE_SUPERVISOR={1} {2}{0}", '\0', *root, start_time(*root));
}

bool SocketFinder::is_worth_a_search() {
  constexpr auto kAcceptWithin = 200ms;
  const Clock::time_point time = Clock::now();
  const std::int64_t opens = tcp_opens(snmp_);
  if (std::exchange(opens_, opens) != opens || opens == 0) last_open_ = time;
  return spans_networks_ || time - last_open_ < kAcceptWithin || last_search_ < last_open_ ||
         time - last_search_ >= std::min<Clock::duration>((time - start_) / 2, kSearchAnyway);
}

void SocketFinder::update_members() {
  std::map<pid_t, Member> before = std::exchange(members_, {});
  const std::set<pid_t> was_excluded = std::exchange(excluded_, {});
  const auto add = [&](const std::vector<Process>& processes) {
    for (const Process& process : processes) {
      const auto known = before.find(process.pid);
      if (was_excluded.contains(process.pid) || excluded_.contains(process.parent)) excluded_.insert(process.pid);
      if (process.zombie || excluded_.contains(process.pid) || members_.contains(process.pid)) continue;
      const std::size_t rank = members_.size();
      Member& member = members_[process.pid] = {process, start_time(process.pid), rank};
      if (known != before.end()) member.slots = std::move(known->second.slots);
    }
  };
  if (whole_machine_) return add(all_processes());
  std::map<std::size_t, pid_t> by_rank;
  for (const auto& [pid, member] : before) by_rank[member.rank] = pid;
  for (const auto& [rank, pid] : by_rank) {
    if (!members_.contains(pid) && start_time(pid) == before.at(pid).start_time) add(process_tree(pid));
  }
  spans_networks_ = std::ranges::any_of(members_, [](const auto& entry) { return !shares_our_network(entry.first); });
}

bool SocketFinder::has_new_pids() const { return last_pid_given() != newest_pid_; }

bool SocketFinder::note_new_pids() {
  const pid_t newest_pid = last_pid_given();
  const pid_t previous = std::exchange(newest_pid_, newest_pid);
  if (previous == newest_pid) return false;
  if (mark_.empty()) return true;
  // A process has no environment to show while it is being made, or in the middle of an exec.
  constexpr int kTries = 2;
  for (const pid_t pid : pids_between(previous, newest_pid)) newcomers_[pid] = kTries;
  return true;
}

void SocketFinder::find_orphans() {
  constexpr int kMostInOneSearch = 128;
  auto next = newcomers_.begin();
  for (int looks = 0; looks < kMostInOneSearch && next != newcomers_.end(); ++looks) {
    const pid_t pid = next->first;
    const bool is_known = members_.contains(pid) || excluded_.contains(pid);
    const std::string environment = is_known ? "" : read_proc(fmt::format("/proc/{}/environ", pid));
    const bool tries_again = !is_known && environment.empty() && --next->second > 0;
    next = tries_again ? std::next(next) : newcomers_.erase(next);
    if (('\0' + environment).find(mark_) == std::string::npos) continue;
    const std::vector<Process> tree = process_tree(pid);
    if (tree.empty() || !may_descend_from_us(tree.front())) continue;
    for (const Process& process : tree) {
      if (process.zombie) continue;
      members_.try_emplace(process.pid, Member{process, start_time(process.pid), members_.size()});
      spans_networks_ = spans_networks_ || !shares_our_network(process.pid);
    }
  }
}

bool SocketFinder::has_grown() const {
  const auto is_new = [this](pid_t pid) { return !members_.contains(pid) && !excluded_.contains(pid); };
  return std::ranges::any_of(members_, [&](const auto& entry) {
    return entry.second.may_have_changed && std::ranges::any_of(children_of(entry.first), is_new);
  });
}

std::vector<HeldSocket> SocketFinder::search(bool thorough) {
  last_search_ = Clock::now();
  for (auto& [pid, member] : members_) {
    const Seconds cpu = cpu_used(pid);
    member.may_have_changed |= std::exchange(member.cpu, cpu) != cpu;
  }
  const bool has_newcomers = note_new_pids();
  if (thorough || last_search_ - last_walk_ >= kSearchAnyway || (has_newcomers && has_grown())) {
    last_walk_ = last_search_;
    update_members();
  }
  find_orphans();
  unreadable_.clear();
  new_udp_.clear();
  std::map<std::size_t, Member*> by_rank;
  for (auto& [pid, member] : members_) by_rank[member.rank] = &member;
  std::vector<HeldSocket> found;
  const pid_t self = getpid();
  for (const auto& [rank, member] : by_rank) {
    const std::size_t before = found.size();
    if (member->may_have_changed && (thorough || member->process.pid != self)) search_member(*member, thorough, found);
    member->may_have_changed = found.size() > before;  // the caller may leave some for the next search
  }
  return found;
}

std::vector<SocketFinder::Slot>::iterator SocketFinder::slot_from(std::vector<Slot>& slots, int fd) {
  return std::ranges::lower_bound(slots, fd, {}, &Slot::fd);
}

void SocketFinder::search_member(Member& member, bool thorough, std::vector<HeldSocket>& found) {
  const pid_t pid = member.process.pid;
  auto& slots = member.slots;
  member.fresh.clear();
  const bool skips = !thorough && slots.size() >= kMany;
  const auto past_connections = [&slots](int fd) {
    for (auto slot = slot_from(slots, fd); slot != slots.end() && slot->fd == fd && slot->is_connection; ++slot) ++fd;
    return fd;
  };
  const auto sockets = skips ? open_sockets(pid, past_connections) : open_sockets(pid);
  if (!sockets) return unreadable_.push_back(member.process);
  if (!skips) {
    std::erase_if(slots, [&sockets](const Slot& slot) {
      return !std::ranges::binary_search(*sockets, slot.fd, {}, &OpenSocket::fd);
    });
  }
  bool named = false;
  for (const OpenSocket& socket : *sockets) {
    auto slot = slot_from(slots, socket.fd);
    if (slot != slots.end() && slot->fd == socket.fd) {
      if (slot->inode == socket.inode) continue;
      slot = slots.erase(slot);
    }
    const std::string protocol = protocol_of(pid, socket.fd);
    const bool is_udp = protocol == "UDP" || protocol == "UDPv6";
    // It may have executed another program since the tree was read.
    if ((is_udp || may_be_tcp(protocol)) && !std::exchange(named, true)) member.process.name = name_of_process(pid);
    if (is_udp) new_udp_.push_back({member.process, socket});
    if (!may_be_tcp(protocol)) {
      slots.insert(slot, {socket.fd, socket.inode, false});
      continue;
    }
    found.push_back({member.process, socket});
    member.fresh.push_back(socket);
  }
}

void SocketFinder::remember(const HeldSocket& held, bool is_connection) {
  const auto member = members_.find(held.process.pid);
  if (member == members_.end()) return;
  auto& slots = member->second.slots;
  auto slot = slot_from(slots, held.socket.fd);
  if (slot != slots.end() && slot->fd == held.socket.fd) slot = slots.erase(slot);
  slots.insert(slot, {held.socket.fd, held.socket.inode, is_connection});
}

void SocketFinder::forget(pid_t pid, const OpenSocket& socket) {
  const auto member = members_.find(pid);
  if (member == members_.end()) return;
  auto& slots = member->second.slots;
  const auto slot = slot_from(slots, socket.fd);
  if (slot != slots.end() && slot->fd == socket.fd && slot->inode == socket.inode) slots.erase(slot);
}

std::vector<HeldSocket> SocketFinder::holders_of(std::uint64_t inode, pid_t except) const {
  std::vector<HeldSocket> holders;
  for (const auto& [pid, member] : members_) {
    if (pid == except) continue;
    for (const Slot& slot : member.slots) {
      if (slot.inode == inode) holders.push_back({member.process, {slot.fd, inode}});
    }
    for (const OpenSocket& socket : member.fresh) {
      if (socket.inode == inode) holders.push_back({member.process, socket});
    }
  }
  return holders;
}

bool SocketFinder::is_empty() const { return members_.size() == members_.count(getpid()); }

}  // namespace nagle
