// What many samples of a connection show, and the two at a period's bounds cannot: how often data waited, and for what.
#pragma once

#include "tcp/sample.hpp"

namespace nagle {

/// Sums over the samples, so that the trace of a period is the difference of two traces.
struct Trace {
  double samples = 0;

  // Sending.
  double backlogged = 0;  ///< samples in which full segments waited to be sent
  double loaded = 0;      ///< those, and the ones with many segments in flight
  double unsent = 0;      ///< bytes
  double rtt = 0;         ///< seconds
  double pacing_rate = 0;
  double capped = 0;  ///< samples with a ceiling on the pacing rate
  double ceiling = 0;
  double ceiling_moves = 0;
  double full_path = 0;         ///< samples in which the ceiling fell, or bbr built a queue without one
  double ack_silence = 0;       ///< seconds since an ACK came
  double peer_window = 0;       ///< bytes
  double peer_window_cuts = 0;  ///< times that it shrank, as it does when the peer falls behind
  double own_stalls = 0;        ///< small writes that Nagle's algorithm held for a delayed ACK
  double beyond_dropbear = 0;   ///< samples with more data outstanding than Dropbear's window would allow

  // Receiving.
  double unread = 0;          ///< samples in which much waited for the program
  double gaps = 0;            ///< samples in which a segment was missing
  double silence = 0;         ///< seconds since data came, in the samples without a gap
  double short_segments = 0;  ///< samples since whose predecessor a segment came that was not full
  double receive_rtt = 0;     ///< seconds
  double window = 0;          ///< bytes that this end would offer
  double window_cuts = 0;     ///< times that it shrank although the buffer was empty
  double peer_stalls = 0;     ///< pauses within a message that lasted as long as this end delays an ACK

  void add(const Sample& before, const Sample& sample);
  [[nodiscard]] Trace since(const Trace& earlier) const;

  [[nodiscard]] double stalls() const { return own_stalls + peer_stalls; }
  /// Whether there are enough samples for a share or a mean.
  [[nodiscard]] bool is_usable() const { return samples >= 5; }
  [[nodiscard]] double mean(double Trace::*sum) const { return samples > 0 ? this->*sum / samples : 0; }
};

/// Whether a segment of the largest size has ever arrived in order.
bool has_received_full_segments(const tcp_info& info);

/// Whether much waits for the program to read it.
bool is_far_behind(const Sample& sample);

}  // namespace nagle
