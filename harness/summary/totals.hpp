// Adds up what a command's connections did, in memory that does not grow with the number that have ended.
#pragma once

#include <deque>
#include <map>

#include "diagnose/scattered_loss.hpp"
#include "monitor/busiest.hpp"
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
  std::uint64_t unfinished = 0;  ///< connections that ended unseen, so that their last bytes may not be counted
  /// How many connections had each key set to each value.
  std::map<std::pair<Key, std::string>, std::uint64_t> changes;
  bool had_bulk_mark = false;  ///< the program marked some connection as bulk
  std::uint64_t pushes = 0;    ///< as in Report, like the next
  std::uint64_t quick_acks = 0;
  Judgement judgement;
  Lineage programs;
  std::vector<std::string> peers;        ///< the busiest first
  std::optional<Seconds> rtt;            ///< the least to the first of them
  std::optional<double> loss;            ///< the path's, in the direction that moved more
  tcp_info last_counters{};              ///< of the connection that ended last
  std::optional<CongestionStory> story;  ///< of the connection that sent most, among those that tried bbr
};

/// Hears of a connection from the monitor, from the library or from both.
class Accountant {
 public:
  explicit Accountant(Time start) : history_(start) {}

  /// It uses the connection's first reading as the start of the present period.
  void read(Connection& connection);
  void ended(Connection& connection, const ChangesFromOutside& changes);
  void add(const Report& report);

  [[nodiscard]] Totals finish(const RunEnd& end, const std::vector<std::string>& command);

 private:
  struct Account {
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
    Endpoint peer;
    Seconds rtt = Seconds::max();
    std::uint32_t pushes = 0;
    std::uint32_t quick_acks = 0;
    bool connected = false;
    bool monitored = false;
    bool has_other_driver = false;
    bool reported = false;
    bool vanished = false;          ///< the kernel's final counters were not heard
    bool has_final_counts = false;  ///< from a report or a reading after the program had closed it
    bool chose_congestion = false;  ///< the program did, so no move to bbr is ours
    std::vector<std::pair<Key, std::string>> changes;
    std::vector<Key> refused;  ///< steered keys that the library could not hold
    CongestionName first_congestion;
    ScatteredLoss loss;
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

  /// The connection that moved most in one direction.
  struct Busiest {
    std::uint64_t bytes = 0;
    std::optional<double> loss;
  };

  static void count(Account& account, const Sample& sample, const Endpoint& peer);
  void retire(std::uint64_t inode);
  void close_account(const Account& account);

  std::unordered_map<std::uint64_t, Account> accounts_;  ///< by inode
  std::deque<std::uint64_t> retired_;                    ///< kept for a while, since another report may come
  History history_;
  BusiestProgram programs_;
  Ranking<std::optional<Seconds>> peers_;  ///< by bytes, with the least round trip
  Busiest outward_;
  Busiest inward_;
  Totals totals_;
  std::uint64_t most_sent_ = 0;
};

}  // namespace nagle
