// One reading of a connection. The library takes it with getsockopt, and the command through sock_diag.
#pragma once

#include <linux/inet_diag.h>

#include <chrono>
#include <cstdint>
#include <limits>
#include <optional>

#include "policy/address.hpp"
#include "policy/settings.hpp"
#include "sys/clock.hpp"
#include "sys/tcp.hpp"
#include "sys/text.hpp"

namespace nagle {

/// A rate or a window that nothing holds back.
inline constexpr double kNoCeiling = std::numeric_limits<double>::infinity();

/// The name of a congestion control.
using CongestionName = Text<15>;

struct SocketBuffer {
  std::uint32_t size = 0;  ///< as getsockopt gives it: twice what was asked for
  bool fixed = false;      ///< the program set it, which turns autotuning off
};

/// What is not known keeps its default.
struct Sample {
  Time time{};
  tcp_info info{};
  CongestionName congestion{};
  /// Under bbr, the highest rate that the path has delivered in the last ten round trips, in bytes a second.
  std::uint64_t bbr_rate = 0;
  Address peer{};
  int tos = 0;
  SocketBuffer send_buffer{};
  SocketBuffer receive_buffer{};
  std::uint32_t offered = 0;  ///< bytes that the program is about to write, which only the library knows
  /// Only sock_diag gives these two.
  std::uint32_t unread = 0;  ///< bytes that wait for the program
  bool has_gap = false;      ///< the program has read all it can, and later segments wait for a missing one

  /// The smoothed round trip, and the least that the kernel has seen.
  [[nodiscard]] std::chrono::microseconds rtt() const { return std::chrono::microseconds{info.tcpi_rtt}; }
  [[nodiscard]] std::chrono::microseconds min_rtt() const {
    return std::chrono::microseconds{std::min(info.tcpi_min_rtt, info.tcpi_rtt)};
  }

  /// The ceiling on the pacing rate, or kUnlimited.
  [[nodiscard]] std::int64_t max_rate() const {
    // A 32-bit kernel's highest value means none too.
    const std::uint64_t rate = info.tcpi_max_pacing_rate;
    return rate > INT64_MAX || rate == UINT32_MAX ? kUnlimited : static_cast<std::int64_t>(rate);
  }

  /// Retransmitted segments, less those that the peer reported as duplicates.
  [[nodiscard]] std::uint32_t segments_lost() const {
    return info.tcpi_total_retrans - std::min(info.tcpi_dsack_dups, info.tcpi_total_retrans);
  }

  /// What the peer has acknowledged, selectively too. Without SACK, tcpi_sacked counts duplicate ACKs, each of which
  /// stands for a segment as well.
  [[nodiscard]] std::uint64_t bytes_delivered() const {
    return info.tcpi_bytes_acked + std::uint64_t{info.tcpi_sacked} * info.tcpi_snd_mss;
  }
};

/// Reads `time` and `info` alone, with one system call. Nothing if `fd` is no TCP socket.
std::optional<Sample> read_counters(int fd);

inline std::uint64_t rate_in(const tcp_bbr_info& info) { return std::uint64_t{info.bbr_bw_hi} << 32 | info.bbr_bw_lo; }
/// For a socket under bbr.
std::uint64_t read_bbr_rate(int fd);

/// Reads the fields that are options.
void read_options(int fd, Sample& sample);

}  // namespace nagle
