// Judges a whole run from the periods of its connections, in memory that does not grow with time.
#pragma once

#include <map>

#include "diagnose/giving_way.hpp"
#include "diagnose/judge.hpp"

namespace nagle {

/// How a command ended.
struct RunEnd {
  Time time{};
  Seconds cpu{};  ///< of all its processes
  bool failed = false;
};

struct Judgement {
  TimeSpent time{};
  Seconds before_first_connection{};
  Seconds trip{};      ///< the round trip on which the command waited, on average
  double at_once = 0;  ///< how many connections did so at a time
  Limits limits{};
  bool is_download = false;  ///< more came than left
  GivingWay::Outcome gave_way{};

  /// The limit that cost most time.
  [[nodiscard]] const Diagnosis& main() const;
  /// The round trips that followed one another, with those of handshakes.
  [[nodiscard]] double exchanges() const { return trip > 0s ? (time.round_trips + time.handshakes) / trip : 0; }
};

/// The largest parts of the time, the largest first.
std::string explain_time(const Judgement& judgement);
/// Empty unless the run gave way.
std::string explain_giving_way(const Judgement& judgement);

/// The limit of a run follows from the largest part of its time. While data moves, it is the one under which most bytes
/// did. A hang or a stall comes before both if it took longer than the moving, and so does a hang at the end.
class RunJudge {
 public:
  /// The times of one connection.
  struct Life {
    Time opened;
    Time connected;
    Time last_word;  ///< or `closed`, if data was left unread
    Time closed;
    bool peer_ended_it = false;  ///< and this end followed at once, so it had been waiting
  };

  explicit RunJudge(Time start) : start_(start), timeline_(start) {}

  /// `waits_end` is the end of the time that the evidence's waits account for.
  void add_period(const Evidence& evidence, Time waits_end);
  void add_connection(const Life& life, Seconds rtt);

  /// `loss` is the path's, in the outward direction.
  [[nodiscard]] Judgement conclude(const RunEnd& end, std::optional<double> loss);

 private:
  /// The periods that had one limit.
  struct Votes {
    double bytes = 0;
    Seconds time{};
    std::vector<Diagnosis> recent;

    void add(const Diagnosis& diagnosis, Seconds period);
    [[nodiscard]] Diagnosis typical() const;
  };
  /// By cause, and by whether it was sure.
  using Poll = std::map<std::pair<Cause, bool>, Votes>;

  struct Direction {
    double bytes = 0;
    Poll throughput;
    Poll waits;
    std::optional<Diagnosis> last_hang;  ///< if nothing has moved since

    [[nodiscard]] std::optional<Diagnosis> long_wait(Seconds least) const;
    [[nodiscard]] std::optional<Diagnosis> heaviest(bool (*counts)(Cause)) const;
  };

  void judge_batch();
  void add_time(const Evidence& evidence, const Limits& limits, Time end);
  [[nodiscard]] std::optional<Diagnosis> limit_outside_transit(const Judgement& judgement, const RunEnd& end) const;

  Time start_;
  Timeline timeline_;
  Time first_connection_ = Time::max();
  std::vector<Evidence> batch_;  ///< the periods that ended at about the same time
  std::vector<Time> waits_ends_;
  Direction sending_;
  Direction receiving_;
  GivingWay giving_way_;
  Seconds moving_{};
  Seconds disputed_{};
  Seconds trips_time_{};  ///< of all connections, like the next
  double trips_ = 0;
  bool ssh_ = false;
};

}  // namespace nagle
