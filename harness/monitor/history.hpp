// Names what limited a whole run, from the readings of its connections, in memory that does not grow with time.
#pragma once

#include <map>

#include "diagnose/together.hpp"
#include "monitor/connection.hpp"

namespace nagle {

/// Diagnoses each half second. The limit of the run is the one under which most bytes moved, unless it spent more time
/// hanging or stalling than moving, or ended in a hang. A limit that lasted for only a few round trips is a guess.
class LimitHistory {
 public:
  /// It uses the connection's first reading as the start of the present period.
  void read(Connection& connection);
  void ended(Connection& connection);

  /// For each direction, the diagnosis of a typical period under its limit.
  [[nodiscard]] Limits finish();

 private:
  /// The periods that had one limit.
  struct Votes {
    double weight = 0;  ///< bytes, or seconds for a wait
    Seconds time{};
    std::vector<Diagnosis> recent;
  };
  /// By cause, and by whether it was sure.
  using Poll = std::map<std::pair<Cause, bool>, Votes>;

  struct Direction {
    Poll throughput;
    Poll waits;
    std::optional<Diagnosis> last_hang;  ///< if nothing has moved since
  };

  static void vote(Votes& votes, const Diagnosis& diagnosis, double weight, Seconds period);
  void end_period(Connection& connection);
  void judge_batch();
  [[nodiscard]] std::optional<Diagnosis> verdict(Direction& direction) const;

  std::vector<PeerEvidence> batch_;  ///< the periods that ended at about the same time
  std::map<pid_t, Seconds> cpu_;
  Time cpu_time_{};
  Direction sending_;
  Direction receiving_;
  Seconds moving_{};
};

}  // namespace nagle
