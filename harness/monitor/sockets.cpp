#include "monitor/sockets.hpp"

#include <libmnl/libmnl.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>

#include <array>
#include <memory>

#include "support/failure.hpp"
#include "support/procfs.hpp"

namespace nagle {
namespace {

constexpr unsigned bit_of(TcpState state) { return 1U << static_cast<unsigned>(state); }
constexpr unsigned kWantedStates =
    0xfff & ~(bit_of(TcpState::syn_received) | bit_of(TcpState::time_wait) | bit_of(TcpState::closed));

/// A kernel's record may be shorter or longer than the headers'.
template <class T>
T payload_as(const nlattr* attribute) {
  T value{};
  std::memcpy(&value, mnl_attr_get_payload(attribute),
              std::min<std::size_t>(sizeof value, mnl_attr_get_payload_len(attribute)));
  return value;
}

/// sock_diag does not say whether autotuning is on. That matters only for a buffer that is too small, and an autotuned
/// one is too small only once it has reached its ceiling.
SocketBuffer guess_send_buffer(std::uint32_t size) {
  static const std::int64_t ceiling = number_in(read_proc("/proc/sys/net/ipv4/tcp_wmem"), 2);
  return {.size = size, .fixed = size != ceiling};
}

int on_attribute(const nlattr* attribute, void* data) {
  TcpSocket& socket = *static_cast<TcpSocket*>(data);
  Sample& sample = socket.sample;
  const int type = mnl_attr_get_type(attribute);
  const int tos_type = socket.local.address.is_v4() ? INET_DIAG_TOS : INET_DIAG_TCLASS;
  if (type == tos_type) sample.tos = mnl_attr_get_u8(attribute) & 0xfc;
  if (type == INET_DIAG_INFO) sample.info = payload_as<tcp_info>(attribute);
  if (type == INET_DIAG_CONG) sample.congestion = CongestionName::of(mnl_attr_get_str(attribute));
  if (type == INET_DIAG_SKMEMINFO) {
    const auto memory = payload_as<std::array<std::uint32_t, SK_MEMINFO_VARS>>(attribute);
    sample.send_buffer = guess_send_buffer(memory[SK_MEMINFO_SNDBUF]);
    sample.receive_buffer.size = memory[SK_MEMINFO_RCVBUF];
  }
  return MNL_CB_OK;
}

int on_socket(const nlmsghdr* header, void* data) {
  const auto& message = *static_cast<const inet_diag_msg*>(mnl_nlmsg_get_payload(header));
  TcpSocket& socket = static_cast<std::vector<TcpSocket>*>(data)->emplace_back();
  socket.inode = message.idiag_inode;
  socket.cookie = std::uint64_t{message.id.idiag_cookie[1]} << 32 | message.id.idiag_cookie[0];
  socket.sample.time = now();
  socket.user = message.idiag_uid;
  socket.listening = TcpState{message.idiag_state} == TcpState::listening;
  socket.local = {Address::from(message.idiag_family, message.id.idiag_src), ntohs(message.id.idiag_sport)};
  socket.peer = {Address::from(message.idiag_family, message.id.idiag_dst), ntohs(message.id.idiag_dport)};
  return mnl_attr_parse(header, sizeof message, on_attribute, &socket);
}

void dump(std::uint8_t family, std::vector<TcpSocket>& sockets) {
  constexpr std::string_view kWhat = "list TCP sockets through sock_diag (is the tcp_diag module there?)";
  const std::unique_ptr<mnl_socket, int (*)(mnl_socket*)> netlink(mnl_socket_open2(NETLINK_SOCK_DIAG, SOCK_CLOEXEC),
                                                                  mnl_socket_close);
  checked(netlink ? 0 : -1, kWhat);

  std::vector<char> buffer(32 * 1024);
  nlmsghdr* header = mnl_nlmsg_put_header(buffer.data());
  header->nlmsg_type = SOCK_DIAG_BY_FAMILY;
  header->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
  auto& request = *static_cast<inet_diag_req_v2*>(mnl_nlmsg_put_extra_header(header, sizeof(inet_diag_req_v2)));
  request.sdiag_family = family;
  request.sdiag_protocol = IPPROTO_TCP;
  request.idiag_states = kWantedStates;
  for (const int extension : {INET_DIAG_INFO, INET_DIAG_CONG, INET_DIAG_TOS, INET_DIAG_TCLASS, INET_DIAG_SKMEMINFO}) {
    request.idiag_ext |= static_cast<std::uint8_t>(1U << (extension - 1));
  }
  checked(mnl_socket_sendto(netlink.get(), header, header->nlmsg_len), kWhat);

  for (int state = MNL_CB_OK; state > MNL_CB_STOP;) {
    const ssize_t length = checked(mnl_socket_recvfrom(netlink.get(), buffer.data(), buffer.size()), kWhat);
    state = checked(mnl_cb_run(buffer.data(), static_cast<std::size_t>(length), 0, 0, on_socket, &sockets), kWhat);
  }
}

}  // namespace

std::vector<TcpSocket> tcp_sockets() {
  std::vector<TcpSocket> sockets;
  dump(AF_INET, sockets);
  dump(AF_INET6, sockets);
  return sockets;
}

}  // namespace nagle
