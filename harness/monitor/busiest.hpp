// Which of a run's programs did most of its talking, and to whom.
#pragma once

#include <map>

#include "monitor/connection.hpp"
#include "remedy/invocation.hpp"
#include "support/allowance.hpp"

namespace nagle {

/// It keeps the heaviest few, however many there are.
template <class Detail>
class Ranking {
 public:
  Detail& add(const std::string& name, double weight) {
    constexpr std::size_t kKept = 64;
    if (entries_.size() == kKept && !entries_.contains(name))
      entries_.erase(std::ranges::min_element(entries_, {}, [](const auto& entry) { return entry.second.first; }));
    auto& [sum, detail] = entries_[name];
    sum += weight;
    return detail;
  }

  /// The heaviest first.
  [[nodiscard]] std::vector<std::pair<std::string, Detail>> top(std::size_t most) const {
    std::vector<std::pair<std::string, Detail>> ranked;
    for (const auto& [name, entry] : entries_) ranked.emplace_back(name, entry.second);
    std::ranges::stable_sort(ranked, std::greater{},
                             [this](const auto& each) { return entries_.at(each.first).first; });
    ranked.resize(std::min(most, ranked.size()));
    return ranked;
  }

 private:
  std::map<std::string, std::pair<double, Detail>> entries_;
};

/// A program counts by how often its connections were found to have had traffic.
class BusiestProgram {
 public:
  void read(const Connection& connection);
  /// For a connection that was too brief to be found. Its program's arguments are not known.
  void add(std::string_view program);

  /// `command` stands in for a program that was never seen from outside, if it has that name.
  [[nodiscard]] Lineage lineage(const std::vector<std::string>& command) const;

 private:
  struct Seen {
    Time next_look;
    Lineage lineage;  ///< only of a process that is looked at again
  };

  Ranking<Lineage> programs_;  ///< by the owner's name
  std::map<pid_t, Seen> seen_;
  Allowance looks_{10, 50};
};

}  // namespace nagle
