#include "monitor/sockets.hpp"

#include <libmnl/libmnl.h>
#include <linux/filter.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>

#include <algorithm>
#include <array>

#include "support/failure.hpp"
#include "support/procfs.hpp"
#include "tcp/report.hpp"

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

SocketBuffer guess_receive_buffer(std::uint32_t size) {
  static const std::int64_t ceiling = number_in(read_proc("/proc/sys/net/ipv4/tcp_rmem"), 2);
  return {.size = size, .fixed = size != ceiling};
}

int on_attribute(const nlattr* attribute, void* data) {
  TcpSocket& socket = *static_cast<TcpSocket*>(data);
  Sample& sample = socket.sample;
  const int type = mnl_attr_get_type(attribute);
  const int tos_type = socket.local.address.is_v4() ? INET_DIAG_TOS : INET_DIAG_TCLASS;
  if (type == tos_type) sample.tos = mnl_attr_get_u8(attribute) & 0xfc;
  if (type == INET_DIAG_INFO) {
    sample.info = payload_as<tcp_info>(attribute);
    socket.timeouts = payload_as<std::array<std::uint16_t, Report::kTimeoutsOffset / 2 + 1>>(attribute).back();
  }
  if (type == INET_DIAG_CONG) sample.congestion = CongestionName::of(mnl_attr_get_str(attribute));
  if (type == INET_DIAG_BBRINFO) sample.bbr_rate = rate_in(payload_as<tcp_bbr_info>(attribute));
  if (type == INET_DIAG_SKMEMINFO) {
    const auto memory = payload_as<std::array<std::uint32_t, SK_MEMINFO_VARS>>(attribute);
    sample.send_buffer = guess_send_buffer(memory[SK_MEMINFO_SNDBUF]);
    sample.receive_buffer = guess_receive_buffer(memory[SK_MEMINFO_RCVBUF]);
    sample.has_gap = sample.unread == 0 && memory[SK_MEMINFO_RMEM_ALLOC] > 0;
  }
  return MNL_CB_OK;
}

Endpoint local_of(const inet_diag_msg& message) {
  return {Address::from(message.idiag_family, message.id.idiag_src), ntohs(message.id.idiag_sport)};
}

Endpoint peer_of(const inet_diag_msg& message) {
  return {Address::from(message.idiag_family, message.id.idiag_dst), ntohs(message.id.idiag_dport)};
}

int on_socket(const nlmsghdr* header, void* data) {
  const auto& message = *static_cast<const inet_diag_msg*>(mnl_nlmsg_get_payload(header));
  TcpSocket& socket = static_cast<std::vector<TcpSocket>*>(data)->emplace_back();
  socket.inode = message.idiag_inode;
  socket.cookie = std::uint64_t{message.id.idiag_cookie[1]} << 32 | message.id.idiag_cookie[0];
  socket.sample.time = now();
  socket.sample.unread = message.idiag_rqueue;
  socket.device = message.id.idiag_if;
  socket.user = message.idiag_uid;
  socket.listening = TcpState{message.idiag_state} == TcpState::listening;
  socket.local = local_of(message);
  socket.peer = peer_of(message);
  socket.sample.peer = socket.peer.address;
  return mnl_attr_parse(header, sizeof message, on_attribute, &socket);
}

int on_bound_attribute(const nlattr* attribute, void* data) {
  if (mnl_attr_get_type(attribute) != INET_DIAG_SKMEMINFO) return MNL_CB_OK;
  const auto memory = payload_as<std::array<std::uint32_t, SK_MEMINFO_VARS>>(attribute);
  BoundReading& socket = *static_cast<BoundReading*>(data);
  socket.send_buffer = memory[SK_MEMINFO_SNDBUF];
  socket.receive_buffer = memory[SK_MEMINFO_RCVBUF];
  socket.drops = memory[SK_MEMINFO_DROPS];
  return MNL_CB_OK;
}

int on_bound_socket(const nlmsghdr* header, void* data) {
  const auto& message = *static_cast<const inet_diag_msg*>(mnl_nlmsg_get_payload(header));
  BoundReading socket{.inode = message.idiag_inode,
                      .local = local_of(message),
                      .peer = peer_of(message),
                      .backlog = message.idiag_wqueue};
  const int result = mnl_attr_parse(header, sizeof message, on_bound_attribute, &socket);
  static_cast<std::vector<BoundReading>*>(data)->push_back(socket);
  return result;
}

constexpr std::size_t kBufferSize = 32 * 1024;

Descriptor open_netlink() { return Descriptor(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG)); }

enum class Detail : std::uint8_t { listeners, udp, addresses, counters };

/// Asks for one socket or, with no `id`, for all of the family. Returns what send() does.
ssize_t ask(const Descriptor& netlink, int family, const inet_diag_sockid* id, Detail detail) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 request;
  } message{};
  message.header.nlmsg_len = sizeof message;
  message.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  message.header.nlmsg_flags = id != nullptr ? NLM_F_REQUEST : NLM_F_REQUEST | NLM_F_DUMP;
  message.request.sdiag_family = static_cast<std::uint8_t>(family);
  message.request.sdiag_protocol = detail == Detail::udp ? IPPROTO_UDP : IPPROTO_TCP;
  message.request.idiag_states = detail == Detail::listeners ? bit_of(TcpState::listening)
                                 : detail == Detail::udp     ? ~0U
                                                             : kWantedStates;
  if (detail != Detail::addresses) message.request.idiag_ext = 1U << (INET_DIAG_SKMEMINFO - 1);
  if (id != nullptr) message.request.id = *id;
  // bbr answers to the request for vegas's figures, since its own number does not fit the field.
  for (const int extension : {INET_DIAG_INFO, INET_DIAG_VEGASINFO, INET_DIAG_CONG, INET_DIAG_TOS, INET_DIAG_TCLASS}) {
    if (detail == Detail::counters) message.request.idiag_ext |= static_cast<std::uint8_t>(1U << (extension - 1));
  }
  return send(netlink.get(), &message, sizeof message, 0);
}

/// Adds the sockets of one datagram. Returns an MNL_CB_ value.
template <class Record>
int receive(const Descriptor& netlink, int flags, std::vector<char>& buffer, std::vector<Record>& sockets) {
  const ssize_t length = recv(netlink.get(), buffer.data(), buffer.size(), flags);
  if (length < 0) return MNL_CB_ERROR;
  return mnl_cb_run(buffer.data(), static_cast<std::size_t>(length), 0, 0,
                    std::is_same_v<Record, TcpSocket> ? on_socket : on_bound_socket, &sockets);
}

/// Hands over each datagram's sockets as it comes, since there may be very many.
template <class Record = TcpSocket, class Take>
void list(const Descriptor& netlink, int family, Detail detail, std::vector<char>& buffer, Take take) {
  const std::string_view what = detail == Detail::udp
                                    ? "list UDP sockets through sock_diag (is the udp_diag module there?)"
                                    : "list TCP sockets through sock_diag (is the tcp_diag module there?)";
  checked(ask(netlink, family, nullptr, detail), what);
  std::vector<Record> sockets;
  for (bool has_more = true; has_more; sockets.clear()) {
    has_more = checked(receive(netlink, 0, buffer, sockets), what) > MNL_CB_STOP;
    std::ranges::for_each(sockets, take);
  }
}

std::vector<TcpSocket> all_sockets(Detail detail) {
  const Descriptor netlink = open_netlink();
  std::vector<char> buffer(kBufferSize);
  std::vector<TcpSocket> sockets;
  for (const int family : {AF_INET, AF_INET6})
    list(netlink, family, detail, buffer, [&sockets](const TcpSocket& socket) { sockets.push_back(socket); });
  return sockets;
}

/// Closed if the kernel refuses.
Descriptor listen_for_destroyed() {
  Descriptor netlink = open_netlink();
  sockaddr_nl address{};
  address.nl_family = AF_NETLINK;
  address.nl_groups = 1U << (SKNLGRP_INET_TCP_DESTROY - 1) | 1U << (SKNLGRP_INET6_TCP_DESTROY - 1);
  if (bind(netlink.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) netlink.close();
  return netlink;
}

/// Has the kernel drop the messages about other sockets, which would overflow the queue. A cookie's lower half will do.
bool pass_only(const Descriptor& netlink, const std::vector<std::uint64_t>& cookies) {
  constexpr std::uint32_t kCookieAt = sizeof(nlmsghdr) + offsetof(inet_diag_msg, id.idiag_cookie);
  std::vector<sock_filter> code{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, kCookieAt)};
  for (const std::uint64_t cookie : cookies) {
    // A filter loads words in network byte order.
    code.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ntohl(static_cast<std::uint32_t>(cookie)), 0, 1));
    code.push_back(BPF_STMT(BPF_RET | BPF_K, kBufferSize));
  }
  code.push_back(BPF_STMT(BPF_RET | BPF_K, 0));
  const sock_fprog filter{static_cast<std::uint16_t>(code.size()), code.data()};
  return setsockopt(netlink.get(), SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) == 0;
}

}  // namespace

std::vector<TcpSocket> tcp_sockets() { return all_sockets(Detail::counters); }

std::vector<TcpSocket> tcp_listeners() { return all_sockets(Detail::listeners); }

SockDiag::SockDiag() : SockDiag(open_netlink()) {}

SockDiag::SockDiag(Descriptor netlink) : netlink_(std::move(netlink)), buffer_(kBufferSize) {}

SocketsByInode SockDiag::list_by_inode(int family) {
  SocketsByInode sockets;
  list(netlink_, family, Detail::addresses, buffer_, [&sockets](const TcpSocket& socket) {
    sockets.try_emplace(socket.inode, SocketOfUser{socket, socket.user});
  });
  sockets.erase(0);
  return sockets;
}

std::vector<BoundReading> SockDiag::list_bound(BoundKind kind) {
  std::vector<BoundReading> sockets;
  for (const int family : {AF_INET, AF_INET6}) {
    list<BoundReading>(netlink_, family, kind == BoundKind::udp ? Detail::udp : Detail::listeners, buffer_,
                       [&sockets](const BoundReading& socket) { sockets.push_back(socket); });
  }
  return sockets;
}

std::optional<TcpSocket> SockDiag::find(const SocketId& socket) {
  const auto& [cookie, local, peer, device] = socket;
  inet_diag_sockid id{};
  id.idiag_if = device;
  id.idiag_sport = htons(local.port);
  id.idiag_dport = htons(peer.port);
  id.idiag_cookie[0] = static_cast<std::uint32_t>(cookie);
  id.idiag_cookie[1] = static_cast<std::uint32_t>(cookie >> 32);
  const std::size_t start = peer.address.is_v4() ? 12 : 0;
  std::memcpy(id.idiag_src, &local.address.bytes[start], sizeof id.idiag_src - start);
  std::memcpy(id.idiag_dst, &peer.address.bytes[start], sizeof id.idiag_dst - start);
  std::vector<TcpSocket> found;
  // The kernel answers within the call that asks.
  if (ask(netlink_, start != 0 ? AF_INET : AF_INET6, &id, Detail::counters) > 0)
    receive(netlink_, MSG_DONTWAIT, buffer_, found);
  // What is left of a connection in TIME_WAIT has its cookie, but no counters.
  if (found.empty() || found.front().sample.info.tcpi_state == 0) return std::nullopt;
  return found.front();
}

DestroyedSockets::DestroyedSockets() : all_(listen_for_destroyed()), buffer_(kBufferSize) {}

void DestroyedSockets::insist_on(std::vector<std::uint64_t> cookies) {
  constexpr std::size_t kMost = 128;  // two filters must fit net.core.optmem_max, which may be 20 KB
  std::ranges::sort(cookies);
  cookies.resize(std::min(cookies.size(), kMost));
  if (cookies == cookies_) return;
  cookies_ = std::move(cookies);
  if (!chosen_) chosen_ = listen_for_destroyed();
  if (cookies_.empty() || !pass_only(chosen_, cookies_)) chosen_.close();
}

std::vector<TcpSocket> DestroyedSockets::take() {
  constexpr auto kPause = 10s;
  if (!all_ && Clock::now() >= pause_end_) all_ = listen_for_destroyed();
  std::vector<TcpSocket> sockets;
  const auto hears = [&](const Descriptor& netlink) {
    return netlink && (receive(netlink, MSG_DONTWAIT, buffer_, sockets) != MNL_CB_ERROR || errno == ENOBUFS);
  };
  while (hears(all_)) {
    allowance_.spend(1);
    if (allowance_.remains()) continue;
    all_.close();
    pause_end_ = Clock::now() + kPause;
  }
  while (hears(chosen_)) continue;
  return sockets;
}

}  // namespace nagle
