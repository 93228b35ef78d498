// Cuts the readings of a run's connections into periods of half a second, and hands them to the judge.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "diagnose/run_judge.hpp"
#include "monitor/connection.hpp"
#include "tcp/report.hpp"

namespace nagle {

class History {
 public:
  explicit History(Time start) : judge_(start) {}

  /// It uses the connection's first reading as the start of the present period.
  void read(Connection& connection);
  void ended(Connection& connection);
  /// The library reports the connections that are too brief to be found from outside.
  void add(const Report& report);

  [[nodiscard]] Judgement finish(const RunEnd& end, std::optional<double> loss = std::nullopt) {
    return judge_.conclude(end, loss);
  }

 private:
  struct Followed {
    RunJudge::Life life;
    bool has_period = false;
    Time last_established{};  ///< the reading of which the next two are
    std::uint32_t segments_in = 0;
    std::uint32_t segments_out = 0;
  };

  Followed& follow(Connection& connection);
  /// False if the connection's time has been counted already, from a report or from outside.
  bool claim(std::uint64_t inode);
  void end_period(Connection& connection);

  RunJudge judge_;
  std::unordered_map<std::uint64_t, Followed> followed_;  ///< by cookie
  std::unordered_set<std::uint64_t> claimed_;             ///< recent inodes
  std::map<pid_t, Seconds> cpu_;
  Time cpu_time_{};
};

}  // namespace nagle
