// The kernel's TCP header, whose tcp_info is complete. It clashes with <netinet/tcp.h>: include this instead.
#pragma once

#include <netinet/in.h>
// The kernel's header defers to libc's only if that came first.
#include <linux/tcp.h>

#include <cstdint>

namespace nagle {

/// The values of tcpi_state, which only <netinet/tcp.h> names.
enum class TcpState : std::uint8_t {
  unknown,
  established,
  syn_sent,
  syn_received,
  fin_wait1,
  fin_wait2,
  time_wait,
  closed,
  close_wait,
  last_ack,
  listening,
  closing,
};

}  // namespace nagle
