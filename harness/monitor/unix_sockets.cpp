#include "monitor/unix_sockets.hpp"

#include <libmnl/libmnl.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

#include <array>

#include "support/descriptor.hpp"

namespace nagle {
namespace {

struct UnixSocket {
  std::uint32_t peer = 0;
  std::string address;
};

int on_unix_attribute(const nlattr* attribute, void* data) {
  UnixSocket& socket = *static_cast<UnixSocket*>(data);
  if (mnl_attr_get_type(attribute) == UNIX_DIAG_PEER) socket.peer = mnl_attr_get_u32(attribute);
  if (mnl_attr_get_type(attribute) == UNIX_DIAG_NAME)
    socket.address.assign(static_cast<const char*>(mnl_attr_get_payload(attribute)),
                          mnl_attr_get_payload_len(attribute));
  return MNL_CB_OK;
}

int on_unix_socket(const nlmsghdr* header, void* data) {
  return mnl_attr_parse(header, sizeof(unix_diag_msg), on_unix_attribute, data);
}

UnixSocket describe(const Descriptor& netlink, std::uint64_t inode) {
  struct {
    nlmsghdr header;
    unix_diag_req request;
  } message{};
  message.header.nlmsg_len = sizeof message;
  message.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  message.header.nlmsg_flags = NLM_F_REQUEST;
  message.request.sdiag_family = AF_UNIX;
  message.request.udiag_ino = static_cast<std::uint32_t>(inode);
  message.request.udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_PEER;
  message.request.udiag_cookie[0] = message.request.udiag_cookie[1] = UINT32_MAX;  // any
  UnixSocket socket;
  alignas(nlmsghdr) std::array<char, 1024> answer{};
  if (send(netlink.get(), &message, sizeof message, 0) < 0) return socket;
  // The kernel answers within the call that asks.
  const ssize_t length = recv(netlink.get(), answer.data(), answer.size(), MSG_DONTWAIT);
  if (length > 0) mnl_cb_run(answer.data(), static_cast<std::size_t>(length), 0, 0, on_unix_socket, &socket);
  return socket;
}

}  // namespace

std::optional<UnixServer> server_of(std::uint64_t inode) {
  const Descriptor netlink(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  const std::uint32_t peer = describe(netlink, inode).peer;
  if (peer == 0) return std::nullopt;
  // An accepted socket has its listener's address.
  std::string address = describe(netlink, peer).address;
  return address.empty() ? std::nullopt : std::optional(UnixServer{peer, std::move(address)});
}

}  // namespace nagle
