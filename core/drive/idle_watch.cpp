#include "drive/idle_watch.hpp"

#include <cerrno>
#include <utility>

namespace nagle::drive {
namespace {

/// Whether the silence is the peer's or the path's. If input waits, or has come to its end, the next move is the
/// program's, and a cut would throw away what has arrived whole. A handshake is `connect_timeout`'s.
bool awaits_peer(TcpState state, std::uint32_t unread, bool has_output) {
  switch (state) {
    case TcpState::established:
    case TcpState::fin_wait1:
    case TcpState::fin_wait2: return unread == 0 || has_output;
    case TcpState::close_wait: return has_output;
    default: return false;
  }
}

/// Under a low ceiling, seconds can pass between two segments that the peer would take at once.
bool awaits_pacing(const Sample& sample) {
  const tcp_info& info = sample.info;
  return sample.max_rate() != kUnlimited && info.tcpi_notsent_bytes > 0 && info.tcpi_unacked == 0 &&
         info.tcpi_snd_wnd > 0;
}

int disconnect(int fd) {
  // Its counters are those of one subflow, so the others may be busy.
  if (kernel::get_option(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_MPTCP) return EOPNOTSUPP;
  const sockaddr nowhere{AF_UNSPEC, {}};
  return static_cast<int>(-kernel::call(SYS_connect, fd, &nowhere, sizeof nowhere));
}

}  // namespace

bool IdleWatch::has_expired(const Sample& sample, Duration limit) {
  const tcp_info& info = sample.info;
  const Progress progress{info.tcpi_bytes_received, sample.bytes_delivered(), sample.unread,
                          info.tcpi_unacked > 0 || info.tcpi_notsent_bytes > 0};
  const bool has_moved = std::exchange(last_, progress) != progress;
  if (has_moved || since_ == Time{}) since_ = sample.time;
  if (!awaits_peer(TcpState{info.tcpi_state}, progress.unread, progress.has_output) || awaits_pacing(sample))
    since_ = Time{};
  return since_ != Time{} && sample.time - since_ >= limit;
}

bool cut_idle_connection(DrivenSocket& socket, const Settings& policy, const Endpoint& peer) {
  const int error = disconnect(socket.fd());
  if (error == EBADF) return false;
  socket.warn(Key::idle_timeout, [&] {
    const Word limit = print_value(option_of(Key::idle_timeout), policy[Key::idle_timeout]);
    if (error == 0)
      return Message::of("idle_timeout has cut the connection to ", peer.print(), ", which moved nothing for ", limit);
    return Message::of("idle_timeout=", limit, " cannot end the connection to ", peer.print(), ": ",
                       error == EOPNOTSUPP ? "it uses Multipath TCP" : kernel::describe(error));
  });
  return error == 0;
}

}  // namespace nagle::drive
