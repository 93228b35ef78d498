// Watches live connections for a second at a time, and diagnoses them.
#pragma once

#include "diagnose/judge.hpp"
#include "monitor/monitor.hpp"
#include "remedy/invocation.hpp"

namespace nagle::status {

struct Row {
  Connection connection;
  Limits limits;
  std::optional<bool> library;
  Lineage programs{};
  bool is_in_job = false;  ///< a supervisor would take a policy for it

  [[nodiscard]] std::string program() const { return connection.owner ? connection.owner->name : "?"; }
  [[nodiscard]] double rate() const { return limits.sending.rate + limits.receiving.rate; }
};

struct Snapshot {
  std::vector<Row> rows;   ///< the busiest first
  std::size_t hidden = 0;  ///< of other users; not counted if a process was named and has some
  std::vector<BoundSocket> drops{};
};

class Survey {
 public:
  /// Waits for about that long. It may throw.
  using Pause = std::function<void(Seconds)>;

  /// Of `root` and its descendants or, with no root, of all that this user may see. Throws Failure if `root` cannot be
  /// watched, and warns of each descendant that cannot.
  explicit Survey(std::optional<pid_t> root);

  /// The connections that last through the next second.
  [[nodiscard]] Snapshot next_second(const Pause& pause);
  /// The same, but it takes up to two seconds more while some evidence is thin, and no time if there is no connection.
  [[nodiscard]] Snapshot settled();

  /// Whether `root` and its descendants have all ended.
  [[nodiscard]] bool is_over() const { return has_root_ && !monitor_.has_processes(); }

 private:
  std::vector<BoundSocket> read_drops();

  Monitor monitor_;
  bool has_root_;
  bool starts_empty_ = false;
};

}  // namespace nagle::status
