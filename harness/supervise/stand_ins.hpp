// The library learns of a changed policy in the program's next call, or from its own thread. A program that has no such
// thread may wait in one call for many seconds. Until it has, the supervisor carries the change out in its place.
#pragma once

#include <list>
#include <map>

#include "supervise/outside.hpp"

namespace nagle {

class StandIns {
 public:
  /// `access` must outlive it.
  explicit StandIns(const OutsideDriver::Access& access) : access_(access) {}

  /// The policy of a connection that the library drives has just become this. `old_ceiling` is the pacing rate that the
  /// last one may have left on it. Throws Unreachable.
  void policy_changed(Connection& connection, const Resolution& resolution, std::int64_t old_ceiling);
  /// Acts on the connection's last reading, if it has a stand-in. Throws Unreachable.
  void advance(Connection& connection, const Shares& shares);
  /// Takes back the ceilings. Throws Unreachable.
  void end(Connection& connection);
  void forget(const Connection& connection) { entries_.erase(connection.cookie); }

 private:
  struct Entry {
    OutsideDriver driver;
    const Settings* settings;
    Time start;
    std::int64_t lifted_rate = kUnlimited;  ///< a ceiling that the policy no longer gives
  };

  void lift_rate(Connection& connection, std::int64_t rate) const;
  bool has_library_thread(pid_t pid);

  const OutsideDriver::Access& access_;
  std::list<Settings> settings_;
  std::map<std::uint64_t, Entry> entries_;  ///< by cookie
  std::map<pid_t, bool> threads_;           ///< as last seen
  Time threads_expiry_{};
};

}  // namespace nagle
