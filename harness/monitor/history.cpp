#include "monitor/history.hpp"

#include "monitor/reports.hpp"

namespace nagle {
namespace {

constexpr auto kPeriod = 500ms;

/// All connections share the periods' bounds, so that they can be judged together.
auto period_of(const Sample& sample) { return sample.time.time_since_epoch() / kPeriod; }

/// Whether it moves data or seems to hang. Most connections do neither.
bool is_eventful(const Connection& connection) {
  const auto moved = [](const Reading& reading) {
    return static_cast<double>(reading.sample.bytes_delivered() + reading.sample.info.tcpi_bytes_received);
  };
  const Sample& sample = connection.last.sample;
  return moved(connection.last) - moved(connection.first) >= kLeastBytes ||
         connection.last.trace.stalls() > connection.first.trace.stalls() || sample.info.tcpi_retransmits > 0 ||
         sample.info.tcpi_probes > 0 || sample.has_gap;
}

/// Whether it is held to so low a rate that one period is too short to show it.
bool is_trickling(const Connection& connection) {
  const auto has_backlog = [](const Reading& reading) { return reading.sample.info.tcpi_notsent_bytes > 0; };
  const bool held = connection.steered.receiving() || (has_backlog(connection.first) && has_backlog(connection.last));
  return held && connection.last_traffic > connection.first.sample.time && !is_eventful(connection) &&
         connection.last.sample.time - connection.first.sample.time < 20s;
}

/// The connection as it was when its handshake ended.
Sample at_birth(const Sample& later, Time time) {
  Sample sample{.time = time, .peer = later.peer};
  sample.info.tcpi_segs_in = 1;
  sample.info.tcpi_rtt = sample.info.tcpi_min_rtt = static_cast<std::uint32_t>(later.min_rtt().count());
  return sample;
}

/// When the handshake ended, which was not before `earliest`. Until data moves, the kernel's clocks run from then.
Time end_of_handshake(const Sample& sample, Time earliest) {
  const tcp_info& info = sample.info;
  if (info.tcpi_data_segs_in > 0 && info.tcpi_data_segs_out > 0) return earliest;
  return std::max(earliest, sample.time - std::max(info.tcpi_last_data_sent, info.tcpi_last_data_recv) * 1ms);
}

}  // namespace

History::Followed& History::follow(Connection& connection) {
  constexpr auto kFoundWithin = 50ms;
  const Sample& sample = connection.last.sample;
  const auto [entry, is_new] = followed_.try_emplace(connection.cookie);
  RunJudge::Life& life = entry->second.life;
  if (is_new && is_in_handshake(sample)) {
    life = {sample.time - kFoundWithin / 2, sample.time, sample.time, sample.time};
  } else if (is_new) {
    const bool has_conversed = sample.info.tcpi_data_segs_in > 0 && sample.info.tcpi_data_segs_out > 0;
    const Time born = end_of_handshake(sample, sample.time - (has_conversed ? kFoundWithin / 2 : kFoundWithin));
    life = {born - sample.min_rtt(), born, sample.time, sample.time};
    connection.last.turns.add(at_birth(sample, born), sample, false);
  } else if (life.connected == life.closed) {
    life.connected = is_in_handshake(sample) ? sample.time : end_of_handshake(sample, life.connected);
    life.closed = sample.time;
  }
  if (connection.state == Connection::State::open) life.closed = sample.time;

  Followed& followed = entry->second;
  const TcpState state{sample.info.tcpi_state};
  if (state == TcpState::established) {
    followed.last_established = sample.time;
    followed.segments_in = sample.info.tcpi_segs_in;
    followed.segments_out = sample.info.tcpi_segs_out;
  }
  // The end that closes second sends one segment between the peer's two.
  const bool closed_second = state == TcpState::close_wait || state == TcpState::last_ack ||
                             (state == TcpState::closed && sample.info.tcpi_segs_in - followed.segments_in == 2 &&
                              sample.info.tcpi_segs_out - followed.segments_out == 1);
  life.peer_ended_it =
      (life.peer_ended_it || closed_second) && life.closed - followed.last_established <= 2 * kFoundWithin;
  return followed;
}

bool History::claim(std::uint64_t inode) {
  constexpr std::size_t kKept = 8192;
  if (claimed_.size() == kKept) claimed_.clear();
  return claimed_.insert(inode).second;
}

void History::read(Connection& connection) {
  Followed& followed = follow(connection);
  const Sample& sample = connection.last.sample;
  if (period_of(sample) == period_of(connection.first.sample) ||
      sample.time - connection.first.sample.time < kPeriod / 2 || connection.needs_longer_period() ||
      is_trickling(connection) || (!followed.has_period && connection.state != Connection::State::open)) {
    return;
  }
  if (!std::exchange(followed.has_period, true)) claim(connection.descriptor.inode);
  end_period(connection);
}

void History::ended(Connection& connection) {
  const Followed followed = follow(connection);
  RunJudge::Life life = followed.life;
  followed_.erase(connection.cookie);
  if (!followed.has_period && !claim(connection.descriptor.inode)) return;
  end_period(connection);
  const Sample& sample = connection.last.sample;
  const Time counted = connection.last.turns.counted_until();
  if (sample.info.tcpi_notsent_bytes == 0) life.closed = std::max(life.closed, counted);
  life.last_word = sample.unread == 0 ? std::max(counted, life.connected) : life.closed;
  judge_.add_connection(life, sample.min_rtt());
}

void History::add(const Report& report) {
  const Sample sample = sample_of(report);
  if (!report.final || report.time - report.opened > kPeriod || !has_connected(sample.info) || !claim(report.inode))
    return;
  const Time connected =
      std::min(report.time, report.opened + (report.direction == Direction::out ? sample.min_rtt() : 0us));
  Turns turns;
  turns.add(at_birth(sample, connected), sample, false);
  judge_.add_connection({report.opened, connected, report.time, report.time}, sample.min_rtt());
  const std::string_view program = report.program.data();
  judge_.add_period({.sample = sample,
                     .period = report.time - connected,
                     .ssh = is_ssh(program),
                     .waits = turns.waits(),
                     .own_window = ssh_window_of(program)},
                    turns.counted_until());
}

void History::end_period(Connection& connection) {
  connection.last.cpu = {};
  const bool eventful = is_eventful(connection);
  if (connection.owner && eventful) {
    // One reading of a process's CPU time serves all its connections.
    if (now() - cpu_time_ > 15ms) cpu_.clear();
    if (cpu_.empty()) cpu_time_ = now();
    const auto [entry, is_new] = cpu_.try_emplace(connection.owner->pid);
    if (is_new) entry->second = cpu_demand(connection.owner->pid);
    connection.last.cpu = entry->second;
  }
  if (eventful || connection.last.turns.waits().total() > connection.first.turns.waits().total()) {
    Evidence evidence = connection.evidence();
    if (connection.first.cpu == Seconds::zero()) evidence.cpu_share = 0;
    judge_.add_period(evidence, connection.last.turns.counted_until());
  }
  connection.first = connection.last;
}

}  // namespace nagle
