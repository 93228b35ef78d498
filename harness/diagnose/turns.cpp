#include "diagnose/turns.hpp"

#include <algorithm>
#include <utility>

#include "diagnose/diagnose.hpp"

namespace nagle {
namespace {

/// Linux holds an ACK back for this long, in the hope of sending it with the answer.
constexpr auto kDelayedAck = 45ms;
constexpr auto kLongPause = 100ms;

Time later_by(Time time, Seconds span) { return time + std::chrono::duration_cast<Duration>(span); }
Time sent_at(const Sample& sample) { return sample.time - sample.info.tcpi_last_data_sent * 1ms; }
Time received_at(const Sample& sample) { return sample.time - sample.info.tcpi_last_data_recv * 1ms; }

/// Whether data waits in this end's queue or in one on the path, or is being sent again.
bool is_held_up(const Sample& sample) {
  const tcp_info& info = sample.info;
  if (info.tcpi_notsent_bytes >= std::max(2U, std::min(info.tcpi_snd_mss, info.tcpi_snd_wnd))) return true;
  if (info.tcpi_unacked > 0 && info.tcpi_ca_state >= TCP_CA_Recovery) return true;
  return info.tcpi_unacked > 2 && sample.time - sent_at(sample) > 1.25 * sample.min_rtt() + timer_tick();
}

/// Whether an ACK has come by itself since the last data did.
bool has_bare_ack(const Sample& sample) { return sample.info.tcpi_last_ack_recv < sample.info.tcpi_last_data_recv; }

/// Whether this end spoke last.
bool awaits_answer(const Sample& sample) {
  const tcp_info& info = sample.info;
  // The handshake's last packet is the first request, for a server that speaks first.
  if (info.tcpi_data_segs_in == 0) return true;
  if (info.tcpi_last_data_sent != info.tcpi_last_data_recv) return info.tcpi_last_data_sent < info.tcpi_last_data_recv;
  // Both fell within one tick of the kernel's clock.
  return info.tcpi_unacked > 0 || has_bare_ack(sample) || sample.min_rtt() > timer_tick();
}

}  // namespace

/// What happened between two samples.
class Turns::Step {
 public:
  Step(const Sample& first, const Sample& last)
      : before(first),
        sample(last),
        segments_out(last.info.tcpi_data_segs_out - first.info.tcpi_data_segs_out),
        segments_in(last.info.tcpi_data_segs_in - first.info.tcpi_data_segs_in),
        bytes_out(last.info.tcpi_bytes_sent - first.info.tcpi_bytes_sent),
        bytes_in(last.info.tcpi_bytes_received - first.info.tcpi_bytes_received),
        sent(sent_at(last)),
        received(received_at(last)),
        trip(1.03 * trip_of(last)) {}

  [[nodiscard]] bool is_bulk_in() const { return bytes_in >= kBulk; }
  [[nodiscard]] bool is_bulk_out() const { return bytes_out >= kBulk && bytes_out > 4 * bytes_in; }

  /// Whether ssh has sent a whole window, and the peer's messages are too short to say more than that it has room.
  [[nodiscard]] bool only_renews_a_window() const {
    constexpr std::uint64_t kLongestRenewal = 56;
    return static_cast<double>(sample.info.tcpi_bytes_sent) > kSshWindow && bytes_in <= kLongestRenewal * segments_in;
  }

  /// A sender that has more to send fills every segment.
  [[nodiscard]] bool came_in_full_segments() const {
    constexpr std::uint32_t kLeastFullSegment = 1000;
    const std::uint32_t size = sample.info.tcpi_rcv_mss;
    return bytes_in > 0 && size >= kLeastFullSegment && bytes_in % size == 0 && has_received_full_segments(sample.info);
  }

  /// Where both ends have spoken, whether the peer did so first.
  [[nodiscard]] bool peer_began(bool ssh) const {
    if (awaits_answer(before)) return segments_in > 1 || received <= sent || sent < later_by(sent_at(before), trip);
    const bool too_soon_for_an_answer = received - before.time < sample.min_rtt() - timer_tick();
    // A remote command has ended, and ssh has sent no more than closing takes.
    constexpr std::uint64_t kFarewell = 128;
    const bool is_farewell = ssh && TcpState{sample.info.tcpi_state} != TcpState::established && bytes_out < kFarewell;
    return too_soon_for_an_answer || is_farewell || (segments_out == 1 && sent > received);
  }

  /// The most answers that this end can have waited for, one after another.
  [[nodiscard]] double answers() const {
    const std::uint32_t requests = segments_out + (awaits_answer(before) ? 1 : 0) - (awaits_answer(sample) ? 1 : 0);
    return std::min(segments_in, requests);
  }

  const Sample& before;
  const Sample& sample;
  const std::uint32_t segments_out;
  const std::uint32_t segments_in;
  const std::uint64_t bytes_out;
  const std::uint64_t bytes_in;
  const Time sent;
  const Time received;
  const Seconds trip;

 private:
  static constexpr std::uint64_t kBulk = 4096;
};

Waits Waits::since(const Waits& earlier) const {
  constexpr std::array kSums{&Waits::sending, &Waits::arriving, &Waits::round_trips,   &Waits::far_end,
                             &Waits::program, &Waits::prompted, &Waits::prompted_late, &Waits::disputed};
  static_assert(kSums.size() * sizeof(Seconds) == sizeof(Waits));
  Waits difference = *this;
  for (const auto sum : kSums) difference.*sum -= earlier.*sum;
  return difference;
}

void Turns::count(Seconds Waits::*part, Time end) {
  if (end > until_) waits_.*part += end - std::exchange(until_, end);
}

void Turns::add(const Sample& before, const Sample& sample, bool ssh) {
  const Step step(before, sample);
  const Time last_word = std::max(step.sent, step.received);
  if (until_ == Time{}) until_ = before.time;
  if (is_in_handshake(sample)) return void(until_ = sample.time);
  // The kernel starts both clocks when the handshake ends.
  if (is_in_handshake(before)) until_ = std::max(until_, std::min(step.sent, step.received));

  const bool resumes_upload = last_left_in_bulk_ && step.is_bulk_out() && before.time - until_ > kLongPause;
  const Waits earlier = waits_;

  if (is_far_behind(before) && is_far_behind(sample)) {
    count(&Waits::program, sample.time);
  } else if (is_held_up(before) || sample.info.tcpi_bytes_retrans > before.info.tcpi_bytes_retrans) {
    count(&Waits::sending, is_held_up(sample) ? sample.time : last_word);
  } else if (before.has_gap) {
    count(&Waits::arriving, sample.has_gap ? sample.time : last_word);
  } else if (step.segments_in > 0) {
    if (step.segments_out > 0 && !peer_has_more_ && !step.peer_began(ssh)) {
      count(&Waits::program, step.segments_in == 1 && step.received >= step.sent ? step.sent : before.time);
      count_exchanges(step, ssh);
    } else if (awaits_answer(before) && !peer_has_more_) {
      count_exchanges(step, ssh);
    } else {
      count_pause_of_peer(step);
    }
  }
  if (resumes_upload) waits_.disputed += waits_.far_end - earlier.far_end + waits_.prompted - earlier.prompted;
  if (step.segments_in > 0) {
    last_came_in_bulk_ = step.is_bulk_in();
    peer_has_more_ = step.came_in_full_segments() || (step.is_bulk_in() && sample.info.tcpi_last_data_recv == 0);
  }
  if (step.segments_out > 0) last_left_in_bulk_ = step.is_bulk_out();
  // While the peer's data flows, this end may speak too, as it does to renew a window.
  if (step.segments_out > 0) count(peer_has_more_ ? &Waits::arriving : &Waits::program, step.sent);
}

/// The peer spoke last, and has spoken again.
void Turns::count_pause_of_peer(const Step& step) {
  const Seconds silence = step.before.time - until_;
  // TCP pauses for a round trip when its window is used up, and for a timeout when the window's end is lost.
  const Seconds longest = peer_has_more_ ? Seconds(3 * step.trip + 250ms) : 1.1 * step.trip + timer_tick();
  const bool flows = (peer_has_more_ || last_came_in_bulk_) && silence <= longest;
  if (!flows) count(&Waits::far_end, step.is_bulk_in() ? step.before.time : step.received);
  count(&Waits::arriving, step.received);
}

/// Up to the last answer. There may have been many since the last sample.
void Turns::count_exchanges(const Step& step, bool ssh) {
  const Sample& before = step.before;
  const Seconds span = step.received - until_;
  const double answers = std::max(1.0, step.answers());
  const bool overlap = span < 0.85 * step.trip * answers - timer_tick();
  // ssh renews a window that has room after each 96 KiB, and one that is used up as soon as it can.
  constexpr double kMostForAnAnswer = 70 * 1024;
  const bool are_receipts = static_cast<double>(step.bytes_out) > kMostForAnAnswer * answers;
  if (are_receipts && (overlap || span < 3 * timer_tick() * answers)) return count(&Waits::program, step.received);
  const bool is_held_by_reader = ssh && last_left_in_bulk_ && step.only_renews_a_window();
  if ((overlap || is_held_by_reader) && step.is_bulk_out() && span > 0s) {
    // A program that writes at its own pace does not wait for these answers.
    const bool was_prompted = sent_at(before) - received_at(before) <= 2 * timer_tick();
    if (!was_prompted || !awaits_answer(before)) return count(&Waits::program, step.received);
    if (is_held_by_reader || (has_bare_ack(before) && before.info.tcpi_last_ack_recv > 0)) waits_.prompted_late += span;
    return count(&Waits::prompted, step.received);
  }
  if (last_came_in_bulk_ && step.is_bulk_in() && span < 0.8 * step.trip) return count(&Waits::arriving, step.received);

  const Seconds known_silence = before.time - until_;
  const Seconds trips = std::min(span, answers * step.trip);
  count(&Waits::round_trips, later_by(until_, trips));
  if (step.is_bulk_in()) {
    count(&Waits::far_end, before.time);
    count(&Waits::arriving, step.received);
  } else if (answers > 1 && known_silence < step.trip + kDelayedAck) {
    // The ends took turns at thinking. A request stays unacknowledged while the peer does.
    const Seconds unacknowledged = (step.sample.info.tcpi_busy_time - before.info.tcpi_busy_time) * 1us;
    const Seconds period = step.sample.time - before.time;
    const Seconds own = span * std::max(0.0, 1 - unacknowledged / std::max<Seconds>(period, 1ms));
    count(&Waits::far_end, later_by(step.received, -own));
    count(&Waits::program, step.received);
  } else {
    count(&Waits::far_end, step.received);
  }
}

Seconds trip_of(const Sample& sample) {
  // The smoothed round trip also has the peer's time in it, up to a delayed ACK. A radio's share of that varies.
  const Seconds excess = sample.rtt() - sample.min_rtt();
  const Seconds deviation = sample.info.tcpi_rttvar * 1us;
  // After a loss one answer is very late. That raises the deviation by more than the mean, and both for long.
  if (deviation > std::max<Seconds>(excess, sample.min_rtt() / 2 + kDelayedAck)) return sample.min_rtt();
  const Seconds jitter = std::min<Seconds>({excess, 1.5 * deviation, sample.min_rtt() / 2});
  return sample.min_rtt() + std::max<Seconds>(jitter, excess - kDelayedAck);
}

bool is_in_handshake(const Sample& sample) { return sample.info.tcpi_segs_in == 0; }

Seconds timer_tick() {
  static const Seconds tick = [] {
    timespec resolution{};
    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    return std::chrono::nanoseconds{resolution.tv_nsec};
  }();
  return tick;
}

}  // namespace nagle
