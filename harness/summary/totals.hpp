// Adds up what a command's connections did, in memory that does not grow with the number that have ended.
#pragma once

#include <deque>
#include <map>

#include "monitor/history.hpp"
#include "monitor/reports.hpp"
#include "supervise/outside.hpp"

namespace nagle {

/// Sending that had a backlog, so that the network set its rate.
struct Stretch {
  double bytes = 0;
  Seconds time{};

  [[nodiscard]] double rate() const { return bytes / time.count(); }
};

/// The median of a connection's loss over runs of segments. That leaves out the bursts of the sender's own overshoot.
class UsualLoss {
 public:
  void read(const Sample& sample);
  /// That of its whole life, if it has sent too little for a median.
  [[nodiscard]] double share() const;

 private:
  std::vector<double> shares_;  ///< of the latest runs
  std::uint32_t sent_ = 0;      ///< the totals when this run began
  std::uint32_t lost_ = 0;
  double whole_ = 0;
};

/// What a move to bbr did for one connection.
struct CongestionStory {
  std::string former;
  double loss = 0;
  Stretch before;
  Stretch after;
  bool kept = false;
  bool was_held_back = false;  ///< by a pacing ceiling
};

struct Totals {
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t bytes_queued = 0;  ///< the part of `bytes_sent` that had not left when the command ended
  std::uint64_t connections = 0;
  std::uint64_t unreported = 0;  ///< connections whose driver did not say what it changed
  /// How many connections had each key set to each value.
  std::map<std::pair<Key, std::string>, std::uint64_t> changes;
  Limits limits;
  tcp_info last_counters{};              ///< of the connection that ended last
  std::optional<CongestionStory> story;  ///< of the connection that sent most, among those that tried bbr
};

/// Hears of a connection from the monitor, from the library or from both.
class Accountant {
 public:
  /// It uses the connection's first reading as the start of the present period.
  void read(Connection& connection);
  void ended(Connection& connection, const ChangesFromOutside& changes);
  void add(const Report& report);

  [[nodiscard]] Totals finish();

 private:
  struct Account {
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
    bool connected = false;
    bool monitored = false;
    bool has_other_driver = false;
    bool reported = false;
    bool chose_congestion = false;  ///< the program did, so no move to bbr is ours
    std::vector<std::pair<Key, std::string>> changes;
    std::vector<Key> refused;  ///< steered keys that the library could not hold
    CongestionName first_congestion;
    UsualLoss loss;
    Time time{};  ///< of the last reading, like the next three
    std::uint64_t delivered = 0;
    bool backlog = false;
    bool on_bbr = false;
    bool tried_bbr = false;
    bool was_held_back = false;
    std::uint64_t delivered_by_bbr = 0;
    Stretch before;
    Stretch after;
  };

  static void count(Account& account, const tcp_info& info);
  void retire(std::uint64_t inode);
  void close_account(const Account& account);

  std::unordered_map<std::uint64_t, Account> accounts_;  ///< by inode
  std::deque<std::uint64_t> retired_;                    ///< kept for a while, since another report may come
  LimitHistory history_;
  Totals totals_;
  std::uint64_t most_sent_ = 0;
};

}  // namespace nagle
