#include "hooks/descriptors.hpp"

#include <linux/close_range.h>

#include "coalesce/release.hpp"
#include "hooks/lifecycle.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "socket/ledger.hpp"

namespace nagle::hooks {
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
bool may_edit(Connection& connection, int fd) {
  catch_up_with_fork();
  if (process::sandboxed || process::may_act()) return true;
  coalesce::share(connection, fd, "a child process has it too");
  return false;
}

}  // namespace

int opened(int fd) {
  const Slot stale = table::peek(fd);
  if (!stale.is_known()) return fd;
  if (stale.connection() == nullptr || may_edit(*stale.connection(), fd)) table::put(fd, Slot{});
  return fd;
}

int closing(int fd) {
  const Slot slot = table::peek(fd);
  if (!slot.is_known()) return 0;
  int error = 0;
  if (Connection* connection = slot.connection(); connection != nullptr && !process::sandboxed) {
    if (!may_edit(*connection, fd)) return 0;
    if (connection->descriptors == 1) {
      error = coalesce::finish(*connection, fd);
      ledger::report(*connection, fd, ledger::Moment::end);
    } else {
      coalesce::settle(*connection);
    }
  }
  table::put(fd, Slot{});
  return error;
}

void closing_range(unsigned first, unsigned last) {
  last = std::min(last, static_cast<unsigned>(table::highest()));
  for (unsigned fd = first; fd <= last; ++fd) static_cast<void>(closing(static_cast<int>(fd)));
}

int duplicated(int fd, int copy) {
  if (copy < 0) return copy;
  const Slot slot = table::peek(fd);
  Connection* connection = slot.connection();
  if (connection == nullptr || process::sandboxed || !may_edit(*connection, fd)) return opened(copy);
  if (!table::put(copy, slot) || copy <= 2) coalesce::share(*connection, fd, "stdio can write to it");
  return copy;
}

int duplicate_onto(int fd, int target, Call call) {
  if (fd == target) return static_cast<int>(call());
  if (process::sandboxed) return opened(static_cast<int>(call()));
  // Whoever opened the target may have a FILE on it.
  if (table::peek(fd).connection() != nullptr && kind_of(target) != FileKind::closed)
    shared(fd, "stdio can write to it");
  Connection* replaced = table::peek(target).connection();
  static_cast<void>(closing(target));
  const int copy = duplicated(fd, static_cast<int>(call()));
  // The target is still open then, but no longer known as a duplicate.
  if (copy < 0 && replaced != nullptr) coalesce::share(*replaced, target, "a dup2 onto it failed");
  return copy;
}

int close_range_with(unsigned first, unsigned last, unsigned flags, Call call) {
  if ((flags & ~CLOSE_RANGE_UNSHARE) == 0) closing_range(first, last);
  // The deadline thread would be left with the old table of descriptors.
  return static_cast<int>((flags & CLOSE_RANGE_UNSHARE) != 0 ? call_alone(call) : call());
}

void shared(int fd, std::string_view reason) {
  Connection* connection = table::peek(fd).connection();
  if (connection != nullptr && !process::sandboxed) coalesce::share(*connection, fd, reason);
}

void sending_descriptors(const msghdr& message) {
  for_each_descriptor(message, [](int fd) { shared(fd, "it was sent in a message"); });
}

void received_descriptors(const msghdr& message) { for_each_descriptor(message, opened); }

}  // namespace nagle::hooks
