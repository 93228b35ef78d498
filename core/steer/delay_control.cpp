#include "steer/delay_control.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace nagle {
namespace {

using namespace std::chrono_literals;
using Dip = BaseDelay::Dip;

constexpr int kRoundsBeyondAFade = 3;
/// Of the allowance. A neighbour's queue must stand out from it, and `max_delay` must still bound the delay.
constexpr double kMostInMaxDelays = 4;

bool sends(const Flow& flow) { return flow.end() == Flow::End::sender; }

/// A sender keeps to its window by a pacing rate that would fill what is left of it in this time. The path then
/// behaves as if its round trip were so much longer.
Span lag_of(const Flow& flow) { return sends(flow) ? 60ms : 0ms; }

}  // namespace

void DelayControl::advance(const Flow& flow, const Flow& reverse, Span max_delay, Duration calendar) {
  const Flow::Step& step = flow.step();
  age_ceiling(flow);
  update_allowance(flow, max_delay);
  const bool was_dipping = base_.dip() != Dip::none;
  base_.advance(flow, max_delay, calendar, window_ != kNoCeiling);
  if (base_.dip() != Dip::none) {
    if (!was_dipping) dipped_ = dipped(flow, max_delay);
    queue_ = {};
    return put_in_force(flow);
  }
  round_.delivered += step.delivered;
  round_.reverse += reverse.step().delivered;
  round_.backlog = round_.backlog || flow.unsent() > 0;
  if (step.time - round_.start >= flow.rtt() + lag_of(flow) + step.length / 2) round_.rtt.add(flow);
  const bool is_idle = round_.delivered == 0 && !round_.backlog && step.time - round_.start > 1s;
  if (was_dipping || round_.start == Time{} || is_idle) {
    begin_round(flow);
  } else if (round_.reverse > 8 * std::max(round_.delivered, 16 * flow.mss())) {
    // These are the requests or receipts of a transfer the other way, whose queue this is. They must not be held back.
    window_ = usage_ = kNoCeiling;
    begin_round(flow);
  } else if (round_is_over(flow)) {
    end_round(flow, max_delay);
    begin_round(flow);
  }
  put_in_force(flow);
}

/// A connection that goes quiet neither fills its window nor measures much, so rounds alone would leave it as slow as
/// it was. Without a queue to justify it, the window doubles about every second, and then ends.
void DelayControl::age_ceiling(const Flow& flow) {
  const Span age = flow.step().time - last_queue_;
  if (window_ == kNoCeiling || age < 1s + 4 * flow.rtt()) return;
  window_ *= 1 + flow.step().length / 1s;
  if (age < kCeilingLife) return;
  window_ = kNoCeiling;
  gives_way_ = false;
}

void DelayControl::update_allowance(const Flow& flow, Span max_delay) {
  // Less leaves a fading radio idle for over a tenth of the time, and more takes from a neighbour as it starts.
  constexpr double kQueuePerUnevenness = 5;
  // A wire shows up to this much, since timestamps count milliseconds and packets take their time on the link.
  const Span on_a_wire = 1500us + base_.segment_time();
  // Where packets keep being lost, the buffer is shallow or a neighbour is too slow to fill it. Either way it builds no
  // queue to give way to, and would pay for the longer round trip with its rate.
  const Span most = flow.is_lossy() ? Span{} : kMostInMaxDelays * max_delay;
  allowance_ = std::clamp<Span>(kQueuePerUnevenness * (flow.unevenness() - on_a_wire), 0ms, most);
}

void DelayControl::begin_round(const Flow& flow) {
  const Flow::Step& step = flow.step();
  round_ = {.start = step.time, .first_delivery = std::max(step.last_delivery, step.time - 500ms)};
}

bool DelayControl::round_is_over(const Flow& flow) const {
  const Span measured_for = flow.step().time - round_.start - flow.rtt() - lag_of(flow);
  if (!base_.is_known() || round_.rtt.samples() == 0 || flow.step().last_delivery <= round_.first_delivery)
    return false;
  return measured_for >= std::max<Span>(base_.value() / 4, 25ms) &&
         (round_.rtt.samples() >= 4 || measured_for >= 100ms);
}

void DelayControl::end_round(const Flow& flow, Span max_delay) {
  const Span length = flow.step().time - round_.start;
  const Span rtt = round_.rtt.value();
  const double rate = round_.delivered / Span(flow.step().last_delivery - round_.first_delivery).count();
  usage_ = rate * (rtt + lag_of(flow)).count();
  best_usage_ = std::max(usage_, is_uneven() ? 0.9 * best_usage_ : 0);

  // Beside a standing queue, so much of the link could not be had without adding as much to the round trip.
  // A radio's standing queue swings with its rate, and leaves more room now and then.
  const double much = (is_uneven() ? 0.6 : 0.4) * peak_rate_;
  if (rate > much && rtt < base_.value() + max_delay) base_.accept_rise();
  if (!base_.has_risen(max_delay)) peak_rate_ /= 1 + length / 60s;
  if (round_.delivered >= 8 * flow.mss()) peak_rate_ = std::max(peak_rate_, std::min(rate, flow.rate()));
  if (peak_rate_ > 0) base_.set_segment_time(flow, Span(flow.mss() / peak_rate_));

  const Span wanted = target(max_delay, rate);
  const Span doubt = std::max<Span>(2 * flow.error_of_mean(round_.rtt.samples()) - max_delay / 2 - allowance_, 0ms);
  const Span queue = std::max<Span>(rtt - base_.value() - doubt, 0ms);
  long_rounds_ = queue > wanted ? std::min(long_rounds_ + 1, kRoundsBeyondAFade) : 0;
  if (queue < wanted / 2 || may_be_first_pause(flow, queue - wanted, max_delay)) {
    grow(flow, queue, wanted);
  } else {
    hold(flow, queue, wanted);
    last_queue_ = flow.step().time;
  }
  queue_ = queue;
  window_ = std::max(window_, least_window(flow));
  gives_way_ = rate < peak_rate_ / (gives_way_ ? 2 : 4) && (gives_way_ || queue_ > 2 * max_delay + allowance_);
}

/// A ceiling of a few segments would hide how fast the link is, and its unevenness would then pass for the time that a
/// segment takes. So a small flow is taken to be on a radio until it has had the time to find out.
bool DelayControl::may_be_first_pause(const Flow& flow, Span excess, Span max_delay) const {
  constexpr double kSmallWindow = 64;
  return window_ == kNoCeiling && !flow.knows_unevenness() && usage_ < kSmallWindow * flow.mss() &&
         excess < kMostInMaxDelays * max_delay;
}

Span DelayControl::target(Span max_delay, double rate) const {
  // A faster connection aims lower, by a twenty-fifth for each doubling, so that those which share a link even out.
  const auto doublings = std::bit_width(static_cast<std::uint64_t>(rate / 16'000));
  const Span wanted = max_delay * (0.9 - 0.04 * std::min(static_cast<int>(doublings), 8)) -
                      std::min(base_.segment_time(), max_delay) / 4 + allowance_;
  // A connection's share of a link is its share of the round trip. It keeps that small while the link may be another's.
  // On an uneven link the least base is a lucky one, so a rise must be larger to count.
  return !base_.has_risen(max_delay + 0.75 * allowance_)
             ? wanted
             : std::min(wanted, std::max<Span>(0.06 * base_.value(), 1500us));
}

Span DelayControl::loop(const Flow& flow, Span queue) const { return base_.value() + queue + lag_of(flow); }

/// The queue is empty, so the link has room. How much is unknown, and each further empty round is a bolder guess.
void DelayControl::grow(const Flow& flow, Span queue, Span target) {
  constexpr std::array kGains{1.0, 1.05, 1.15, 1.4, 2.0};
  const double gain = kGains[static_cast<std::size_t>(empty_rounds_)];
  empty_rounds_ = std::min(empty_rounds_ + 1, static_cast<int>(kGains.size()) - 1);
  was_full_ = false;
  widen(std::max(window_ * gain * (loop(flow, target) / loop(flow, queue)), window_ + flow.mss() / 2));
}

/// A window that is not being filled has not been tested. A radio's bursts never quite fill one, and what is left
/// over would leave as one burst.
void DelayControl::widen(double window) {
  window_ = std::max(window_, std::min(window, (is_uneven() ? 1.75 : 4) * best_usage_));
}

/// There is a queue, so the link is full, and the round's rate is this connection's share of it.
void DelayControl::hold(const Flow& flow, Span queue, Span target) {
  if (window_ == kNoCeiling && queue < target) return;
  // The burst that follows a wider window makes a short queue even on a link that has room.
  const bool may_be_burst = !std::exchange(was_full_, true) && queue < base_.value() / 8;
  empty_rounds_ = may_be_burst ? std::max(empty_rounds_ - 1, 0) : 0;
  if (window_ == kNoCeiling && may_be_burst) return;
  const double ratio = loop(flow, target) / loop(flow, queue);
  if (queue < target) return widen(window_ * ratio);
  if (usage_ > 1.3 * window_ + 2 * flow.mss()) {
    // What was in flight before the window narrowed has yet to drain.
    window_ = std::min(window_, usage_ * ratio);
    return;
  }
  // A round that began in silence shows too low a rate. The kernel's first ten segments have become twenty by its end.
  const double least = window_ == kNoCeiling ? 20 * flow.mss() : 0;
  window_ = std::max(std::min(window_, 1.15 * best_usage_ + flow.mss()) * ratio, least);
  if (is_anothers(queue, target)) window_ /= 2;
}

/// Whether the queue is well above the target, and has not shrunk as this connection slowed down.
bool DelayControl::is_anothers(Span queue, Span target) const {
  // A fade alone makes a queue that takes two rounds to drain.
  if (is_uneven() && long_rounds_ < kRoundsBeyondAFade) return false;
  const Span too_long = 2 * std::max<Span>(target - allowance_, 0ms) + allowance_ + base_.segment_time();
  return std::min(queue_, queue) > too_long && queue > 0.75 * queue_;
}

/// It keeps the connection alive and the samples coming. A sender's also gets what has been written out in 30 s or so,
/// since a keep-alive message may wait behind that, and nobody steers a socket that has been closed.
double DelayControl::least_rate(const Flow& flow) const {
  return std::max({2 * flow.mss() / Span(500ms).count(), peak_rate_ / 100, flow.unsent() / Span(30s).count()});
}

double DelayControl::least_window(const Flow& flow) const {
  return std::max(flow.mss(), base_.is_known() ? least_rate(flow) * loop(flow, {}).count() : 0);
}

double DelayControl::dipped(const Flow& flow, Span max_delay) const {
  const double used = std::min(window_, 1.1 * best_usage_);
  if (base_.dip() == Dip::deep) return used / 8;
  const Span whole = flow.rtt() + lag_of(flow);
  return used * std::max(1 - (2.5 * max_delay + allowance_) / whole, 0.7 * (loop(flow, {}) / whole));
}

void DelayControl::put_in_force(const Flow& flow) {
  const double window =
      std::max(base_.dip() == Dip::none || base_.dip() == Dip::over ? window_ : dipped_, least_window(flow));
  ceiling_ = window;
  if (!sends(flow) || window == kNoCeiling) return;
  const double slowest = 0.5 * window / (flow.rtt() + lag_of(flow)).count();
  // After a radio's pause it has to catch up.
  const double haste = 1.1 * (1 + allowance_ / loop(flow, {}));
  const double fastest = std::max(haste * window / loop(flow, {}).count(), slowest);
  ceiling_ =
      std::max(std::clamp((window - flow.in_flight()) / lag_of(flow).count(), slowest, fastest), least_rate(flow));
}

}  // namespace nagle
