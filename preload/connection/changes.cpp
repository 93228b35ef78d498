#include "connection/changes.hpp"

#include "connection/table.hpp"
#include "runtime/probe.hpp"
#include "runtime/process.hpp"
#include "runtime/spare_stack.hpp"
#include "socket/driven.hpp"
#include "socket/report.hpp"

namespace nagle::changes {
namespace {

constinit std::atomic<bool> is_adopting{false};

/// Another thread may close the socket meanwhile, and get its number for the next.
void enforce_changes(Socket& socket, int fd, std::uint64_t identity, const Settings& before,
                     bool (*applies)(const Option&)) {
  const Settings& policy = socket.policy();
  for (const Option& option : kOptions) {
    const bool differs = policy[option.key] != before[option.key] || policy.adaptive != before.adaptive;
    if (differs && applies(option) && identity_of(fd) == identity) enforce(socket, fd, option);
  }
}

void change_listener(Socket& socket, int fd, std::uint64_t identity) {
  const Settings& before = socket.policy();
  socket.set_policy(rules::updated(before, /*is_open=*/false));
  enforce_changes(socket, fd, identity, before,
                  [](const Option& option) { return suits_listener(option) && option.timing != Timing::before_bind; });
}

void change_connection(Connection& connection, int fd, std::uint64_t identity) {
  Socket& socket = connection.socket;
  const Settings& before = socket.policy();
  const Settings& policy = rules::updated(before, /*is_open=*/true);
  if (policy == before) {
    socket.set_policy(policy);
    return steer::policy_changed(socket, fd, identity, before);
  }
  socket.set(Fact::changed_live);
  adaptive::CallTracker* tracker = connection.tracker();
  tracker != nullptr ? tracker->sampler.change_policy(socket, fd, policy) : socket.set_policy(policy);
  socket.set(Fact::auto_alone, false);
  socket.note_what_auto_may_do();
  if (!socket.has(Fact::auto_joins)) connection.let_go(fd, "the policy changes");
  report::policy_changed(socket, fd, before);
  socket.set(Fact::marked);  // the supervisor may have set a mark
  enforce_changes(socket, fd, identity, before, suits_open_connection);
  steer::policy_changed(socket, fd, identity, before);
}

void change(Connection& connection, int fd) {
  Socket& socket = connection.socket;
  // Settings that are up to date for an open connection need not be so for a listener.
  const bool is_listener = socket.role() == Role::listener;
  const bool is_due = is_listener || (socket.role() == Role::connected && rules::is_outdated(socket.policy()));
  if (!is_due || !socket.retain()) return;
  // A close takes the number out of the table first, so this is the record's own socket if the table still has it.
  const std::uint64_t identity = identity_of(fd);
  if (identity != 0 && kind_of_socket(fd) == FileKind::tcp && table::peek(fd).connection() == &connection)
    is_listener ? change_listener(socket, fd, identity) : change_connection(connection, fd, identity);
  socket.release();
}

}  // namespace

void adopt() {
  if (is_adopting || !process::may_act()) return;
  on_spare_stack([] {
    if (is_adopting.exchange(true)) return;
    rules::take_news();
    table::for_each_connection(change);
    is_adopting = false;
  });
}

void check_late(const Socket& socket) {
  if (rules::page() == nullptr) return;
  thread::set_routine([] { catch_up(); });
  if (rules::is_outdated(socket.policy())) rules::repeat_news();
  catch_up();
}

void restart_in_child() {
  if (is_adopting && is_adopting.exchange(false)) rules::repeat_news();
}

}  // namespace nagle::changes
