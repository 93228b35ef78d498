// What `status --watch` shows: connections grouped by program and peer, each group with a plot of its rate.
#pragma once

#include <deque>

#include "status/survey.hpp"

namespace nagle::status {

struct Canvas {
  std::size_t columns = 80;
  std::size_t lines = SIZE_MAX;
  bool unicode = false;
};

class Board {
 public:
  /// Adds one second.
  void add(Snapshot snapshot);

  /// Lines that fit the canvas. `corner` is put at the right of the first.
  [[nodiscard]] std::vector<std::string> draw(const Canvas& canvas, std::string_view corner) const;

 private:
  struct Group {
    std::string program;
    std::string peer;
    std::size_t connections = 0;
    double sending = 0;
    double receiving = 0;
    std::string limit{};         ///< of its busiest connection
    std::deque<double> rates{};  ///< both ways together, the latest last
  };

  [[nodiscard]] std::vector<std::string> table(const Canvas& canvas) const;

  std::optional<Snapshot> snapshot_;
  std::vector<Group> groups_;  ///< the busiest first
};

}  // namespace nagle::status
