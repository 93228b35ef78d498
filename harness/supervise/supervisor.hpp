// Watches the connections of a process tree, and drives those that the library does not reach.
#pragma once

#include <list>
#include <memory>
#include <set>

#include "drive/job_page.hpp"
#include "monitor/follower.hpp"
#include "supervise/bound_keys.hpp"
#include "supervise/hosts.hpp"
#include "supervise/limits.hpp"
#include "supervise/outside.hpp"
#include "supervise/program.hpp"
#include "supervise/stand_ins.hpp"

namespace nagle {

/// Something that the supervisor cannot do, or a connection that it has cut. Each is said once.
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

  /// `policy` must outlive it. The library learns its shares of a total, and of changes, from `page`, if there is one.
  Supervisor(pid_t root, const Policy& policy, JobPage* page, Listener listener);

  /// Leaves a process and its descendants alone.
  void exclude(pid_t pid) { follower_.registry().finder().exclude(pid); }

  /// A failure ends the supervision with a note, and is not thrown: the command must go on.
  void step();
  /// As Follower's, after each step.
  void insist_on_final_counters() { follower_.insist_on_final_counters(); }
  /// How long to wait for the next step.
  [[nodiscard]] std::chrono::milliseconds pause() const { return limits_.download_overruns() ? 4ms : kUsualPause; }
  /// Takes back the ceilings and the trials that are in progress, and ends every connection for the listener.
  void finish();

  [[nodiscard]] bool has_processes() const { return !failed_ && follower_.has_processes(); }
  [[nodiscard]] bool has_failed() const { return failed_; }

  /// Lays these policy strings, one to a line, over the policy, in place of earlier ones. They must be valid.
  void amend(const ChangesText& lines);
  /// What each open connection gets, by its cookie, with its program's name.
  [[nodiscard]] std::map<std::uint64_t, std::pair<std::string, const Settings*>> settings_in_force();
  /// What an outgoing connection of the program would get, by the rules that ask nothing of its peer.
  [[nodiscard]] Settings settings_for(std::string_view program) const;
  /// The notes since the last amend(), even those that had been said before it.
  [[nodiscard]] const std::vector<std::string>& notes_on_amendment() const { return recent_notes_; }

  [[nodiscard]] const BoundSockets& bound_sockets() { return follower_.registry().bound(); }
  /// The values that the policy has given listeners and UDP sockets, under either owner.
  [[nodiscard]] const std::map<Key, Value>& bound_settings() const { return bound_keys_.in_force(); }

 private:
  struct Entry {
    std::unique_ptr<OutsideDriver> driver;  ///< it rests while the connection has another
    pid_t owner = 0;                        ///< when the driver was chosen
    unsigned rules_seen = 0;                ///< the same for `rules_version_`
    unsigned amendments_seen = 0;           ///< and for `amendments_version_`
    std::int64_t ceiling = kUnlimited;      ///< that its settings gave then
    Time next_choice{};
  };

  void on_reading(Connection& connection);
  void on_end(Connection& connection);
  void choose_driver(Connection& connection, Entry& entry);
  Program driving_program(const Connection& connection);
  void stand_in(Connection& connection, const std::function<void()>& work);
  void step_bound_sockets();
  Resolution resolve(const Connection& connection, const Program& program);
  [[nodiscard]] Resolution resolve(const Subject& subject) const;
  const Settings& share(const Settings& settings);
  void note_obstacles(const Settings& settings, const Program& program);
  Descriptor borrow(Connection& connection);
  void warn_of(Key key, const std::string& text);
  void warn_of_lost_shares(const Settings& settings, const Program& program);
  void refuse(const Process& process, const std::string& reason, bool concerns_all);
  void note_once(const std::string& topic, const Note& note);
  void guarded(const std::function<void()>& work);

  const Policy& policy_;
  std::unique_ptr<Policy> amendments_ = std::make_unique<Policy>();
  unsigned amendments_version_ = 0;
  Time amended_at_{};
  JobPage* page_;
  Listener listener_;
  Follower follower_;
  Verdicts verdicts_;
  CeilingGuard guard_;
  OutsideDriver::Access access_;
  OutsideDriver::Access stand_in_access_;
  StandIns stand_ins_{stand_in_access_};
  SharedLimits limits_;
  bool may_steer_;  ///< some rule gives a key that is steered
  Programs programs_;
  HostNames names_;
  unsigned rules_version_ = 0;                        ///< moves whenever a connection's settings may have
  std::list<Settings> settings_;                      ///< connections with equal settings share one copy
  std::unordered_map<std::uint64_t, Entry> entries_;  ///< by cookie
  bool drives_from_outside_ = false;
  BoundKeys bound_keys_;
  Time next_bound_step_{};
  std::set<std::string> noted_;
  std::vector<std::string> recent_notes_;
  bool failed_ = false;
};

}  // namespace nagle
