#include "connection/descriptors.hpp"

#include <linux/close_range.h>
#include <unistd.h>

#include <cstring>

#include "coalesce/flush.hpp"
#include "connection/lifecycle.hpp"
#include "connection/setup.hpp"
#include "connection/sharing.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "runtime/rules.hpp"
#include "socket/report.hpp"
#include "sys/errno.hpp"

namespace nagle {
namespace {

template <class Visit>
void for_each_descriptor(const msghdr& message, Visit visit) {
  // The program's lengths have not been checked yet, when it is sending.
  const auto* control = static_cast<const char*>(message.msg_control);
  const std::size_t size = control != nullptr ? message.msg_controllen : 0;
  for (std::size_t at = 0; at < size && size - at >= sizeof(cmsghdr);) {
    cmsghdr header{};
    std::memcpy(&header, control + at, sizeof header);
    if (header.cmsg_len < sizeof header || header.cmsg_len > size - at) return;
    const bool rights = header.cmsg_level == SOL_SOCKET && header.cmsg_type == SCM_RIGHTS;
    for (std::size_t offset = CMSG_LEN(0); rights && offset + sizeof(int) <= header.cmsg_len; offset += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, control + at + offset, sizeof fd);
      visit(fd);
    }
    at += CMSG_ALIGN(header.cmsg_len);
  }
}

/// The child of a vfork must leave the table as its parent needs it. Its descriptors now differ from the table, so
/// nothing may be buffered by number any more.
bool may_edit_table() {
  catch_up_with_fork();
  if (process::sandboxed || process::may_act()) return true;
  share_all();
  return false;
}

/// Another descriptor of the same socket, or -1.
int duplicate_of(const Connection& connection, int fd) {
  for (int other = connection.descriptors > 1 ? table::highest() : -1; other >= 0; --other) {
    if (other != fd && table::peek(other).connection() == &connection) return other;
  }
  return -1;
}

/// Takes `fd` out of the table. Returns the error of a deferred send, or 0.
int forget(int fd) {
  int error = 0;
  if (Connection* connection = table::peek(fd).connection(); connection != nullptr && !process::sandboxed) {
    if (connection->descriptors == 1) {
      const bool waits = coalesce::may_delay(connection->pending);
      error = coalesce::flush_before_close(connection->pending, fd, waits ? now() + coalesce::kTailTimeout : Time{});
      if (adaptive::CallTracker* tracker = connection->tracker()) tracker->sampler.before_close(connection->socket, fd);
      report::publish(connection->socket, fd, report::Moment::end);
    } else {
      coalesce::flush_or_reset(connection->pending);
    }
    if (connection->socket.has(Fact::joined)) connection->let_go(fd, "the program closes it");
    if (steer::descriptor_of(connection->socket) == fd)
      steer::closing(connection->socket, duplicate_of(*connection, fd));
  }
  table::put(fd, Slot{});
  return error;
}

Connection* known_connection(int fd) { return process::sandboxed ? nullptr : table::peek(fd).connection(); }

}  // namespace

int opened(int fd) {
  const Slot stale = table::peek(fd);
  if (!stale.is_known()) return fd;
  if (stale.connection() == nullptr || may_edit_table()) table::put(fd, Slot{});
  return fd;
}

int closing(int fd) {
  const Slot slot = table::peek(fd);
  return slot.is_known() && (slot.connection() == nullptr || may_edit_table()) ? forget(fd) : 0;
}

int close_with(int fd, Call call) {
  // Of the ways to close, only this one cannot fail and leave the socket open, so only it gives a share back.
  const Connection* connection = known_connection(fd);
  const bool lets_go = connection != nullptr && rules::may_buffer() && connection->descriptors == 1 &&
                       connection->socket.sees_own_writes() && may_edit_table();
  const holders::Share share = lets_go ? holders::take_share(connection->socket) : holders::Share{};
  const int error = closing(fd);
  const auto result = static_cast<int>(call());
  if (result == 0) holders::give_back(share);
  return result == 0 && error != 0 ? fail_with(error) : result;
}

void closing_range(unsigned first, unsigned last) {
  if (Connection::any() && !may_edit_table()) return;
  last = std::min(last, static_cast<unsigned>(table::highest()));
  for (unsigned fd = first; fd <= last; ++fd) forget(static_cast<int>(fd));
}

int duplicated(int fd, int copy) {
  if (copy < 0) return copy;
  const Slot slot = table::peek(fd);
  Connection* connection = known_connection(fd);
  if (connection == nullptr || !may_edit_table()) return opened(copy);
  if (!table::put(copy, slot) || copy <= STDERR_FILENO) {
    allow_unhooked_writes(*connection, fd, copy == STDIN_FILENO ? Fact::unhooked_writes : Fact::stream_writes,
                          "stdio can write to it");
    note_standard_stream(connection->socket, copy);
    if (copy == STDIN_FILENO) steer::lost_sight(connection->socket, fd);
  }
  return copy;
}

int duplicate_onto(int fd, int target, Call call) {
  if (fd == target) return static_cast<int>(call());
  if (process::sandboxed) return opened(static_cast<int>(call()));
  // Whoever opened the target may have a FILE on it.
  if (Connection* connection = known_connection(fd); connection != nullptr && kind_of(target) != FileKind::closed)
    allow_unhooked_writes(*connection, fd, Fact::unhooked_writes, "stdio can write to it");
  Connection* replaced = known_connection(target);
  static_cast<void>(closing(target));
  const int copy = duplicated(fd, static_cast<int>(call()));
  // The target is still open then, but no longer known as a duplicate.
  if (copy < 0 && replaced != nullptr)
    allow_unhooked_writes(*replaced, target, Fact::unhooked_writes, "a dup2 onto it failed");
  return copy;
}

int close_range_with(unsigned first, unsigned last, unsigned flags, Call call) {
  if ((flags & ~CLOSE_RANGE_UNSHARE) == 0) closing_range(first, last);
  return static_cast<int>((flags & CLOSE_RANGE_UNSHARE) != 0 ? unshare_with(CLONE_FILES, call) : call());
}

void opened_stream(int fd, bool reads, bool writes) {
  Connection* connection = process::sandboxed ? nullptr : examine(fd).connection();
  if (connection == nullptr) return;
  if (reads) {
    connection->socket.set(Fact::stream_reads);
    connection->let_go(fd, "stdio can read from it");
  }
  if (writes) allow_unhooked_writes(*connection, fd, Fact::stream_writes, "stdio can write to it");
  if (connection->socket.role() == Role::connected && connection->socket.policy().needs_watching())
    steer::attend(connection->socket, fd);
}

void writes_asynchronously(int fd) {
  if (Connection* connection = known_connection(fd))
    allow_unhooked_writes(*connection, fd, Fact::stream_writes, "aio_write writes to it");
}

void handing_over(int fd, std::string_view reason) {
  Connection* connection = known_connection(fd);
  if (connection == nullptr) return;
  share(*connection, fd, reason);
  allow_unhooked_writes(*connection, fd, Fact::stream_writes);
}

void sending_descriptors(const msghdr& message) {
  for_each_descriptor(message, [](int fd) { handing_over(fd, "it was sent in a message"); });
}

void received_descriptors(const msghdr& message) { for_each_descriptor(message, opened); }

}  // namespace nagle
