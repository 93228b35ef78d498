// Watches the connections of a process tree, and drives those that the library does not reach.
#pragma once

#include <list>
#include <memory>
#include <set>

#include "monitor/follower.hpp"
#include "supervise/hosts.hpp"
#include "supervise/limits.hpp"
#include "supervise/outside.hpp"
#include "supervise/program.hpp"

namespace nagle {

/// Something that the supervisor cannot do. Each is said once.
struct Note {
  std::string text;
  std::optional<Key> key{};  ///< the one that it concerns
  bool concerns_all_keys = false;
};

class Supervisor {
 public:
  /// With a step's own time, a new connection is then found within 50 ms.
  static constexpr auto kUsualPause = 40ms;

  /// Each may be null.
  struct Listener {
    std::function<void(const Note&)> note{};
    /// A connection under either driver is new, or has a new reading.
    std::function<void(Connection&)> read{};
    std::function<void(Connection&, const ChangesFromOutside&)> ended{};
  };

  /// `policy` must outlive it. The library learns its shares of a total from `page`, if there is one.
  Supervisor(pid_t root, const Policy& policy, SharePage* page, Listener listener);

  /// Leaves a process and its descendants alone.
  void exclude(pid_t pid) { follower_.registry().finder().exclude(pid); }

  /// A failure ends the supervision with a note, and is not thrown: the command must go on.
  void step();
  /// How long to wait for the next step.
  [[nodiscard]] std::chrono::milliseconds pause() const { return limits_.download_overruns() ? 4ms : kUsualPause; }
  /// Takes back the ceilings and the trials that are in progress, and ends every connection for the listener.
  void finish();

  [[nodiscard]] bool has_processes() const { return !failed_ && follower_.has_processes(); }

 private:
  struct Entry {
    std::unique_ptr<OutsideDriver> driver;  ///< it rests while the connection has another
    pid_t owner = 0;                        ///< when the driver was chosen
    unsigned names_seen = 0;                ///< the same for `names_version_`
    Time next_choice{};
  };

  void on_reading(Connection& connection);
  void on_end(Connection& connection);
  void choose_driver(Connection& connection, Entry& entry);
  Program driving_program(const Connection& connection);
  Resolution resolve(const Connection& connection, const Program& program);
  const Settings& share(const Settings& settings, const Program& program);
  Descriptor borrow(Connection& connection);
  void warn_of(Key key, const std::string& text);
  void warn_of_lost_shares(const Settings& settings, const Program& program);
  void refuse(const Process& process, const std::string& reason, bool concerns_all);
  void note_once(const std::string& topic, const Note& note);
  void guarded(const std::function<void()>& work);

  const Policy& policy_;
  Listener listener_;
  Follower follower_;
  Verdicts verdicts_;
  CeilingGuard guard_;
  OutsideDriver::Access access_;
  SharedLimits limits_;
  bool may_steer_;  ///< some rule gives a key that is steered
  Programs programs_;
  HostNames names_;
  unsigned names_version_ = 0;
  std::list<Settings> settings_;                      ///< connections with equal settings share one copy
  std::unordered_map<std::uint64_t, Entry> entries_;  ///< by cookie
  std::set<std::string> noted_;
  bool failed_ = false;
};

}  // namespace nagle
