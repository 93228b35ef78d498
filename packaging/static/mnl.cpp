// The calls of libmnl that nagle makes, for the static link: Debian and others ship libmnl only as a shared library.
#include <libmnl/libmnl.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>

struct mnl_socket {
  int fd;
};

namespace {

constexpr std::size_t aligned(std::size_t size) { return (size + 3) & ~std::size_t{3}; }

char* byte_at(const void* start, std::size_t offset) {
  return const_cast<char*>(static_cast<const char*>(start)) + offset;
}

/// Lengthens the message by `size` bytes and their padding, all zero.
char* append(nlmsghdr* message, std::size_t size) {
  char* room = byte_at(message, message->nlmsg_len);
  std::memset(room, 0, aligned(size));
  message->nlmsg_len += static_cast<std::uint32_t>(aligned(size));
  return room;
}

nlattr* append_attribute(nlmsghdr* message, int type, std::size_t size) {
  auto* attribute = reinterpret_cast<nlattr*>(append(message, sizeof(nlattr) + size));
  *attribute = {static_cast<std::uint16_t>(sizeof(nlattr) + size), static_cast<std::uint16_t>(type)};
  return attribute;
}

int fail_with(int error) {
  errno = error;
  return MNL_CB_ERROR;
}

}  // namespace

mnl_socket* mnl_socket_open2(int bus, int flags) {
  const int fd = socket(AF_NETLINK, SOCK_RAW | flags, bus);
  return fd < 0 ? nullptr : new mnl_socket{fd};
}

int mnl_socket_close(mnl_socket* nl) {
  const int fd = nl->fd;
  delete nl;
  return close(fd);
}

ssize_t mnl_socket_sendto(const mnl_socket* nl, const void* req, size_t siz) { return send(nl->fd, req, siz, 0); }

ssize_t mnl_socket_recvfrom(const mnl_socket* nl, void* buf, size_t siz) {
  const ssize_t length = recv(nl->fd, buf, siz, MSG_TRUNC);
  return length > static_cast<ssize_t>(siz) ? fail_with(ENOSPC) : length;
}

nlmsghdr* mnl_nlmsg_put_header(void* buf) {
  auto* message = static_cast<nlmsghdr*>(std::memset(buf, 0, sizeof(nlmsghdr)));
  message->nlmsg_len = sizeof(nlmsghdr);
  return message;
}

void* mnl_nlmsg_put_extra_header(nlmsghdr* nlh, size_t size) { return append(nlh, size); }
void* mnl_nlmsg_get_payload(const nlmsghdr* nlh) { return byte_at(nlh, sizeof *nlh); }

void mnl_attr_put(nlmsghdr* nlh, uint16_t type, size_t len, const void* data) {
  std::memcpy(mnl_attr_get_payload(append_attribute(nlh, type, len)), data, len);
}

void mnl_attr_put_u32(nlmsghdr* nlh, uint16_t type, uint32_t data) { mnl_attr_put(nlh, type, sizeof data, &data); }

void mnl_attr_put_strz(nlmsghdr* nlh, uint16_t type, const char* data) {
  mnl_attr_put(nlh, type, std::strlen(data) + 1, data);
}

nlattr* mnl_attr_nest_start(nlmsghdr* nlh, uint16_t type) { return append_attribute(nlh, NLA_F_NESTED | type, 0); }

void mnl_attr_nest_end(nlmsghdr* nlh, nlattr* start) {
  start->nla_len = static_cast<std::uint16_t>(byte_at(nlh, nlh->nlmsg_len) - byte_at(start, 0));
}

uint16_t mnl_attr_get_type(const nlattr* attr) { return static_cast<std::uint16_t>(attr->nla_type & NLA_TYPE_MASK); }
uint16_t mnl_attr_get_payload_len(const nlattr* attr) { return static_cast<uint16_t>(attr->nla_len - sizeof *attr); }
void* mnl_attr_get_payload(const nlattr* attr) { return byte_at(attr, sizeof *attr); }
uint8_t mnl_attr_get_u8(const nlattr* attr) { return *static_cast<const std::uint8_t*>(mnl_attr_get_payload(attr)); }
uint32_t mnl_attr_get_u32(const nlattr* attr) { return *static_cast<const std::uint32_t*>(mnl_attr_get_payload(attr)); }
const char* mnl_attr_get_str(const nlattr* attr) { return static_cast<const char*>(mnl_attr_get_payload(attr)); }

int mnl_attr_parse(const nlmsghdr* nlh, unsigned offset, mnl_attr_cb_t cb, void* data) {
  for (std::size_t at = sizeof *nlh + aligned(offset); at + sizeof(nlattr) <= nlh->nlmsg_len;) {
    const auto* attribute = reinterpret_cast<const nlattr*>(byte_at(nlh, at));
    if (attribute->nla_len < sizeof *attribute || at + attribute->nla_len > nlh->nlmsg_len) break;
    if (const int result = cb(attribute, data); result <= MNL_CB_STOP) return result;
    at += aligned(attribute->nla_len);
  }
  return MNL_CB_OK;
}

int mnl_cb_run(const void* buf, size_t numbytes, unsigned seq, unsigned portid, mnl_cb_t cb_data, void* data) {
  for (std::size_t at = 0; at + sizeof(nlmsghdr) <= numbytes;) {
    const auto* message = reinterpret_cast<const nlmsghdr*>(byte_at(buf, at));
    if (message->nlmsg_len < sizeof *message || at + message->nlmsg_len > numbytes) break;
    if (portid != 0 && message->nlmsg_pid != portid) return fail_with(ESRCH);
    if (seq != 0 && message->nlmsg_seq != seq) return fail_with(EPROTO);
    if ((message->nlmsg_flags & NLM_F_DUMP_INTR) != 0) return fail_with(EINTR);
    if (message->nlmsg_type == NLMSG_DONE) return MNL_CB_STOP;
    if (message->nlmsg_type == NLMSG_ERROR) {
      // An acknowledgement is an error message whose number is 0.
      const int error = static_cast<const nlmsgerr*>(mnl_nlmsg_get_payload(message))->error;
      return error == 0 ? MNL_CB_STOP : fail_with(-error);
    }
    if (message->nlmsg_type >= NLMSG_MIN_TYPE && cb_data != nullptr) {
      if (const int result = cb_data(message, data); result <= MNL_CB_STOP) return result;
    }
    at += aligned(message->nlmsg_len);
  }
  return MNL_CB_OK;
}
