// How `nagle attach` reaches the supervisor of a running job.
//
// The supervisor listens on a Unix socket in the abstract namespace, which has no file and goes with its process. Such
// a socket has no permissions, so each end asks the kernel who the other is. Its name ends in a random number, so
// nobody can take it first, and callers find it in /proc.
#pragma once

#include <optional>
#include <string>

#include "support/descriptor.hpp"
#include "support/procfs.hpp"

namespace nagle {

/// It does not block. Empty if it cannot be made.
Descriptor listen_for_job(pid_t root);
/// Whether the caller at the other end is this process's user, or root.
bool may_change_job(const Descriptor& caller);

struct JobContact {
  Descriptor socket;  ///< connected
  pid_t supervisor = 0;
  bool follows = false;  ///< it is an `attach --follow`
  bool is_ours = false;  ///< this user may change it
};

/// The nearest supervisor that the process is, or runs under.
std::optional<JobContact> find_job(pid_t pid);

/// A caller sends policy strings, one to a line, and gets this back.
struct JobReply {
  int status = 0;
  std::string text{};                   ///< the cause, if nothing was changed
  std::vector<std::string> warnings{};  ///< a change has been made, but falls short
  bool is_refusal = false;
};
void send_reply(const Descriptor& caller, const JobReply& reply);
/// Throws Failure if no reply comes.
JobReply ask_job(const JobContact& job, const std::string& request);

}  // namespace nagle
