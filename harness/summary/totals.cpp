#include "summary/totals.hpp"

#include "support/lists.hpp"

namespace nagle {
namespace {

std::pair<Key, std::string> setting(Key key, const Value& value) {
  return {key, print_value(option_of(key), value).c_str()};
}

/// Whether the library's setting differs from what the program would have had.
bool is_change(Key key, const OptionReport& option) {
  if (!option.policy.is_set() || !option.granted.is_set() || option.granted == option.asked) return false;
  // The kernel grants these in full or not at all.
  if (key == Key::congestion || (option_of(key).type == Type::buffer && option.policy.number == kAutotune))
    return option.granted == option.policy && (key == Key::congestion || option.asked.is_set());
  if (is_steered(key)) return option.granted.number != kUnlimited;
  if (key == Key::idle_timeout) return option.granted.number != kUnlimited;
  if (option.asked.is_set() || option_of(key).type == Type::integer) return true;
  const bool is_buffer = key == Key::sndbuf || key == Key::rcvbuf;
  const std::int64_t initial = key == Key::nagle ? 1 : is_buffer || key == Key::max_rate ? -1 : 0;
  return option.granted.number != initial;
}

}  // namespace

void Accountant::count(Account& account, const Sample& sample, const Endpoint& peer) {
  const tcp_info& info = sample.info;
  account.peer = peer;
  if (has_connected(info)) account.rtt = std::min<Seconds>(account.rtt, sample.min_rtt());
  account.connected = account.connected || has_connected(info);
  account.sent = std::max(account.sent, payload_sent(info));
  account.received = std::max(account.received, payload_received(info));
}

void Accountant::read(Connection& connection) {
  const Sample& sample = connection.last.sample;
  Account& account = accounts_[connection.descriptor.inode];
  account.monitored = true;
  account.has_final_counts |= connection.state == Connection::State::draining;
  if (account.first_congestion.empty()) account.first_congestion = sample.congestion;
  count(account, sample, connection.peer);
  programs_.read(connection);
  account.loss.read(sample);

  const std::uint64_t delivered = std::max(sample.bytes_delivered(), account.delivered);
  const bool waits_for_window = sample.info.tcpi_unacked == 0 && sample.info.tcpi_rwnd_limited > 0;
  const bool backlog = sample.info.tcpi_notsent_bytes > 0 && !waits_for_window;
  account.on_bbr = tolerates_loss(sample.congestion) && !tolerates_loss(account.first_congestion);
  if (account.on_bbr) account.delivered_by_bbr += delivered - account.delivered;
  if (backlog && account.backlog) {
    Stretch& stretch = account.tried_bbr ? account.after : account.before;
    stretch.bytes += static_cast<double>(delivered - account.delivered);
    stretch.time += sample.time - account.time;
  }
  account.was_held_back = account.was_held_back || (connection.has_autos_ceiling() && sample.max_rate() != kUnlimited);
  account.tried_bbr = account.tried_bbr || account.on_bbr;
  account.time = sample.time;
  account.delivered = delivered;
  account.backlog = backlog;
  history_.read(connection);
}

void Accountant::ended(Connection& connection, const ChangesFromOutside& changes) {
  read(connection);
  history_.ended(connection);
  totals_.last_counters = connection.last.sample.info;
  Account& account = accounts_[connection.descriptor.inode];
  account.monitored = false;
  account.vanished = connection.state == Connection::State::gone;
  if (connection.state < Connection::State::gone)
    totals_.bytes_queued += connection.last.sample.info.tcpi_notsent_bytes;
  account.has_other_driver = connection.has_other_driver;
  if (!connection.has_other_driver)
    account.chose_congestion = std::ranges::find(changes, Key::congestion, &Change::key) == changes.end();
  for (const Change& change : changes) {
    if (change.key == Key::tos && marks_as_bulk(static_cast<int>(change.before.number))) totals_.had_bulk_mark = true;
    if (change.key == Key::max_rate && connection.has_auto) continue;
    if (change.after != change.before) add_once(account.changes, setting(change.key, change.after));
  }
  const auto [upload, download, max_delay] = connection.steered;
  for (const auto& [key, number] :
       {std::pair(Key::upload, upload), {Key::download, download}, {Key::max_delay, max_delay}}) {
    if (number != kUnlimited) add_once(account.changes, setting(key, Value::of(number)));
  }
  retire(connection.descriptor.inode);
}

void Accountant::add(const Report& report) {
  const bool is_new = !accounts_.contains(report.inode);
  Account& account = accounts_[report.inode];
  count(account, sample_of(report), report.peer);
  account.reported = true;
  account.has_final_counts |= report.final;
  account.pushes = std::max(account.pushes, report.pushes);
  account.quick_acks = std::max(account.quick_acks, report.quick_acks);
  history_.add(report);
  if (report.final && !account.monitored) programs_.add(report.program.data());
  if (marks_as_bulk(static_cast<int>(report.options.get(Key::tos).asked.number))) totals_.had_bulk_mark = true;
  const OptionReport congestion = report.options.get(Key::congestion);
  if (congestion.asked.is_set() && !is_change(Key::congestion, congestion)) account.chose_congestion = true;
  if (account.first_congestion.empty()) account.first_congestion = sample_of(report).congestion;
  for (const Option& option : kOptions) {
    OptionReport entry = report.options.get(option.key);
    // `auto` has had Nagle's algorithm on, even if the program has TCP_NODELAY back by now.
    if (option.key == Key::nagle && entry.policy.is_set()) entry.granted = entry.policy;
    if (is_steered(option.key)) {
      if (!report.final) continue;  // the first report comes before the kernel has been asked
      if (entry.granted == Value::of(kUnlimited)) add_once(account.refused, option.key);
    }
    if (!is_change(option.key, entry)) continue;
    std::erase_if(account.changes, [&option](const auto& change) { return change.first == option.key; });
    account.changes.push_back(setting(option.key, entry.granted));
  }
  if (is_new) retire(report.inode);
}

void Accountant::retire(std::uint64_t inode) {
  constexpr std::size_t kKept = 2048;
  retired_.push_back(inode);
  if (retired_.size() <= kKept) return;
  const auto oldest = accounts_.find(retired_.front());
  retired_.pop_front();
  if (oldest == accounts_.end() || oldest->second.monitored) return;
  close_account(oldest->second);
  accounts_.erase(oldest);
}

void Accountant::close_account(const Account& account) {
  if (!account.connected) return;
  totals_.connections += 1;
  const bool unreported = account.has_other_driver && !account.reported;
  totals_.unreported += unreported ? 1 : 0;
  totals_.unfinished += account.vanished && !account.has_final_counts ? 1 : 0;
  totals_.bytes_sent += account.sent;
  totals_.bytes_received += account.received;
  totals_.pushes += account.pushes;
  // A connection's first is sent before any has brought anything.
  totals_.quick_acks += std::max(account.quick_acks, 1U) - 1;
  std::optional<Seconds>& rtt =
      peers_.add(account.peer.print().c_str(), static_cast<double>(account.sent + account.received));
  rtt = std::min(rtt.value_or(account.rtt), account.rtt);
  if (account.sent > outward_.bytes) outward_ = {account.sent, account.loss.outward()};
  if (account.received > inward_.bytes) inward_ = {account.received, account.loss.inward()};

  auto changes = account.changes;
  for (const Key key : account.refused)
    std::erase_if(changes, [key](const auto& change) { return change.first == key; });
  // A transfer can end during the check that follows a trial, or before a trial has been judged.
  const bool kept = account.on_bbr || account.delivered_by_bbr > account.delivered / 2;
  const bool tried_bbr = account.tried_bbr && !account.chose_congestion && !unreported;
  if (tried_bbr) {
    std::erase_if(changes, [](const auto& change) { return change.first == Key::congestion; });
    if (kept) changes.emplace_back(Key::congestion, "bbr");
  }
  for (const auto& change : changes) ++totals_.changes[change];
  if (tried_bbr && account.sent > most_sent_) {
    most_sent_ = account.sent;
    totals_.story = {account.first_congestion.c_str(),
                     account.loss.outward().value_or(0),
                     account.before,
                     account.after,
                     kept,
                     account.was_held_back};
  }
}

Totals Accountant::finish(const RunEnd& end, const std::vector<std::string>& command) {
  constexpr std::size_t kMostPeers = 5;
  for (const auto& [inode, account] : std::exchange(accounts_, {})) close_account(account);
  const Judgement& judgement = totals_.judgement = history_.finish(end, outward_.loss);
  // Gaps are the path's losses only where the sender slowed down for them, and no queue can have overflowed.
  const Diagnosis& download = judgement.limits.receiving;
  const bool counts_gaps =
      inward_.loss == 0.0 || (download.cause == Cause::loss && download.queue() < download.base_rtt / 20 + 1ms);
  totals_.loss = !judgement.is_download ? outward_.loss : counts_gaps ? inward_.loss : std::nullopt;
  totals_.programs = programs_.lineage(command);
  for (const auto& [peer, rtt] : peers_.top(kMostPeers)) {
    if (totals_.peers.empty()) totals_.rtt = rtt;
    totals_.peers.push_back(peer);
  }
  return totals_;
}

}  // namespace nagle
