#include "tcp/sample.hpp"

#include "sys/kernel.hpp"
#include "tcp/option.hpp"

namespace nagle {
namespace {

SocketBuffer read_socket_buffer(int fd, Key key) {
  const Value value = read_option(fd, option_of(key));
  return {.size = kernel::get_option<std::uint32_t>(fd, SOL_SOCKET, option_of(key).number).value_or(0),
          .fixed = value.number != kAutotune};
}

}  // namespace

std::optional<Sample> read_counters(int fd) {
  const std::optional<tcp_info> info = kernel::get_option<tcp_info>(fd, IPPROTO_TCP, TCP_INFO);
  if (!info) return std::nullopt;
  return Sample{.time = now(), .info = *info};
}

std::uint64_t read_bbr_rate(int fd) {
  return rate_in(kernel::get_option<tcp_bbr_info>(fd, IPPROTO_TCP, TCP_CC_INFO).value_or(tcp_bbr_info{}));
}

void read_options(int fd, Sample& sample) {
  sample.congestion = CongestionName::of(read_option(fd, option_of(Key::congestion)).name.data());
  sample.tos = static_cast<int>(read_option(fd, option_of(Key::tos)).number);
  sample.send_buffer = read_socket_buffer(fd, Key::sndbuf);
  sample.receive_buffer = read_socket_buffer(fd, Key::rcvbuf);
}

}  // namespace nagle
