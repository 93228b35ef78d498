#include "lab/network.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <libmnl/libmnl.h>
#include <net/if.h>
#include <sys/ioctl.h>
// After <net/if.h>, or the two define the same names.
#include <linux/ethtool.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <linux/veth.h>

#include "lab/port.hpp"
#include "support/failure.hpp"
#include "sys/text.hpp"
#include "tcp/option.hpp"

namespace nagle::lab {
namespace {

constexpr const char* kDevice = "lab0";
constexpr std::uint32_t kForever = UINT32_MAX;
constexpr std::uint8_t kPrefixLength = 24;
constexpr std::uint8_t kIpv6PrefixLength = 64;

/// One change through rtnetlink, to the calling thread's namespace.
class Request {
 public:
  template <class Header>
  Request(std::uint16_t type, int flags, const Header& header) : message_(mnl_nlmsg_put_header(buffer_.data())) {
    message_->nlmsg_type = type;
    message_->nlmsg_flags = static_cast<std::uint16_t>(NLM_F_REQUEST | NLM_F_ACK | flags);
    add_header(header);
  }
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  template <class Header>
  void add_header(const Header& header) {
    std::memcpy(mnl_nlmsg_put_extra_header(message_, sizeof header), &header, sizeof header);
  }

  operator nlmsghdr*() { return message_; }

  /// Negative on failure, with errno set.
  int send() {
    const Descriptor kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
    if (!kernel || ::send(kernel.get(), message_, message_->nlmsg_len, 0) < 0) return -1;
    const ssize_t size = recv(kernel.get(), buffer_.data(), buffer_.size(), 0);
    return size < 0 ? -1 : mnl_cb_run(buffer_.data(), static_cast<std::size_t>(size), 0, 0, nullptr, nullptr);
  }

 private:
  alignas(nlmsghdr) std::array<char, 2048> buffer_{};
  nlmsghdr* message_;
};

void add_veth(const char* port, const NetworkNamespace& place) {
  Request request(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, ifinfomsg{});
  mnl_attr_put_strz(request, IFLA_IFNAME, port);
  nlattr* info = mnl_attr_nest_start(request, IFLA_LINKINFO);
  mnl_attr_put_strz(request, IFLA_INFO_KIND, "veth");
  nlattr* data = mnl_attr_nest_start(request, IFLA_INFO_DATA);
  nlattr* peer = mnl_attr_nest_start(request, VETH_INFO_PEER);
  request.add_header(ifinfomsg{});
  mnl_attr_put_strz(request, IFLA_IFNAME, kDevice);
  mnl_attr_put(request, IFLA_ADDRESS, kHostHardwareAddress.size(), kHostHardwareAddress.data());
  mnl_attr_put_u32(request, IFLA_NET_NS_FD, static_cast<std::uint32_t>(place.descriptor()));
  for (nlattr* nest : {peer, data, info}) mnl_attr_nest_end(request, nest);
  const int result = request.send();
  if (result < 0 && errno == EOPNOTSUPP) throw Failure("the kernel has no veth devices; try: sudo modprobe veth");
  checked(result, "make a veth pair");
}

void bring_up(const char* device, unsigned flags = 0) {
  ifinfomsg header{};
  header.ifi_flags = header.ifi_change = IFF_UP | flags;
  Request request(RTM_NEWLINK, 0, header);
  mnl_attr_put_strz(request, IFLA_IFNAME, device);
  checked(request.send(), fmt::format("bring up {}", device));
}

/// Otherwise the emulator would get 64 KiB packets without checksums, where a wire carries 1500 bytes with them.
void turn_off_offloads() {
  const Descriptor any(checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket"));
  for (const int command : {ETHTOOL_STSO, ETHTOOL_STXCSUM}) {
    ethtool_value off{static_cast<std::uint32_t>(command), 0};
    ifreq request{};
    std::string_view(kDevice).copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_data = reinterpret_cast<char*>(&off);
    checked(ioctl(any.get(), SIOCETHTOOL, &request), "turn off the device's offloads");
  }
}

void add_address(in_addr_t address) {
  Request request(RTM_NEWADDR, NLM_F_CREATE,
                  ifaddrmsg{AF_INET, kPrefixLength, 0, RT_SCOPE_UNIVERSE, if_nametoindex(kDevice)});
  mnl_attr_put_u32(request, IFA_LOCAL, address);
  checked(request.send(), "give the device its address");
}

in6_addr ipv6_address(const char* text) {
  in6_addr address{};
  inet_pton(AF_INET6, text, &address);
  return address;
}

/// The kernel does not choose an address whose `preferred_seconds` are over as a source.
void add_ipv6_address(const in6_addr& address, std::uint32_t preferred_seconds) {
  Request request(RTM_NEWADDR, NLM_F_CREATE,
                  ifaddrmsg{AF_INET6, kIpv6PrefixLength, IFA_F_NODAD, RT_SCOPE_UNIVERSE, if_nametoindex(kDevice)});
  mnl_attr_put(request, IFA_LOCAL, sizeof address, &address);
  const ifa_cacheinfo lifetimes{preferred_seconds, kForever, 0, 0};
  mnl_attr_put(request, IFA_CACHEINFO, sizeof lifetimes, &lifetimes);
  checked(request.send(), "give the device its IPv6 address");
}

void add_addresses(const Host& host) {
  add_address(inet_addr(host.usual.ipv4));
  add_address(inet_addr(host.second.ipv4));
  if (!has_ipv6()) return;
  // A new namespace can inherit the machine's disable_ipv6.
  write_file("/proc/sys/net/ipv6/conf/all/disable_ipv6", "0");
  add_ipv6_address(ipv6_address(host.usual.ipv6), kForever);
  add_ipv6_address(ipv6_address(host.second.ipv6), 0);
}

[[noreturn]] void refuse_congestion(const std::string& name) {
  const std::string available = read_file("/proc/sys/net/ipv4/tcp_available_congestion_control");
  Suggestion suggestion(name);
  for (std::string_view rest = trim(available); !rest.empty();) suggestion.consider(take_until(rest, " "));
  const std::string advice = suggestion.is_near()
                                 ? suggestion.hint().c_str()
                                 : fmt::format("; if it is a module: {}", command_to_load(name).view());
  throw Failure(fmt::format("--link: congestion: this kernel has {}, but not '{}'{}", trim(available), name, advice));
}

void send_with_congestion(Request& route, const std::string& name, const char* device) {
  mnl_attr_put_u32(route, RTA_OIF, if_nametoindex(device));
  nlattr* metrics = mnl_attr_nest_start(route, RTA_METRICS);
  mnl_attr_put_strz(route, RTAX_CC_ALGO, name.c_str());
  mnl_attr_nest_end(route, metrics);
  const int result = route.send();
  if (result < 0 && errno == EINVAL) refuse_congestion(name);
  checked(result, "set the route's congestion control");
}

/// Adds a route to the IPv6 subnet of `address` that names a congestion control, and comes before the kernel's.
void pin_ipv6_congestion(const std::string& name, const in6_addr& address) {
  Request request(
      RTM_NEWROUTE, NLM_F_CREATE,
      rtmsg{AF_INET6, kIpv6PrefixLength, 0, 0, RT_TABLE_MAIN, RTPROT_STATIC, RT_SCOPE_UNIVERSE, RTN_UNICAST, 0});
  mnl_attr_put(request, RTA_DST, sizeof address, &address);
  mnl_attr_put_u32(request, RTA_PRIORITY, 1);
  send_with_congestion(request, name, kDevice);
}

/// Replaces the route that the kernel made for `address` on `device` with one that names a congestion control.
void pin_congestion(const std::string& name, const char* device, in_addr_t address, const rtmsg& route) {
  Request request(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, route);
  mnl_attr_put_u32(request, RTA_DST, address & htonl(~0U << (32 - route.rtm_dst_len)));
  send_with_congestion(request, name, device);
}

void set_congestion(const std::string& name, const Host& host) {
  const Descriptor setting(open("/proc/sys/net/ipv4/tcp_congestion_control", O_WRONLY | O_CLOEXEC));
  if (setting && write(setting.get(), name.data(), name.size()) > 0) return;

  // A namespace's default must be one of the machine's tcp_allowed_congestion_control. A route's may be any.
  constexpr rtmsg kSubnet{AF_INET, kPrefixLength, 0, 0, RT_TABLE_MAIN, RTPROT_STATIC, RT_SCOPE_LINK, RTN_UNICAST, 0};
  constexpr rtmsg kOwn{AF_INET, 32, 0, 0, RT_TABLE_LOCAL, RTPROT_STATIC, RT_SCOPE_HOST, RTN_LOCAL, 0};
  const in_addr_t address = inet_addr(host.usual.ipv4);
  if (has_ipv6()) pin_ipv6_congestion(name, ipv6_address(host.usual.ipv6));
  pin_congestion(name, kDevice, address, kSubnet);
  pin_congestion(name, kDevice, address, kOwn);
  pin_congestion(name, "lo", htonl(INADDR_LOOPBACK), kOwn);
}

/// The rows of a table in /proc/net whose socket is in `state`.
std::size_t count_sockets(std::string_view table, std::string_view state) {
  const std::string path = fmt::format("/proc/thread-self/net/{}", table);
  if (access(path.c_str(), R_OK) != 0) return 0;  // a kernel without IPv6
  const std::string rows = read_file(path);
  const std::string without_peer = fmt::format(":0000 {} ", state);
  std::size_t count = 0;
  for (std::size_t at = 0; (at = rows.find(without_peer, at)) != std::string::npos; ++at) ++count;
  return count;
}

}  // namespace

bool has_ipv6() { return access("/proc/sys/net/ipv6", F_OK) == 0; }

std::string host_names() {
  std::string lines;
  for (const auto& [name, addresses] : {std::pair{"lab", kFar.usual}, {"near", kNear.usual}}) {
    lines += fmt::format("{1} {0}\n{2} {0}6\n{1} {0}46\n{2} {0}46\n", name, addresses.ipv4, addresses.ipv6);
  }
  return lines;
}

void set_up_host(const NetworkNamespace& place, const Host& host, const Link& link) {
  // The port comes up first: a device that comes up without a carrier drops packets until a worker notices one.
  add_veth(host.port, place);
  bring_up(host.port);

  const NamespaceGuard inside(place);
  turn_off_offloads();
  bring_up("lo");
  bring_up(kDevice, IFF_NOARP);
  add_addresses(host);
  set_congestion(link.congestion, host);
  write_file("/proc/sys/net/ipv4/tcp_sack", link.sack ? "1" : "0");
  write_file("/proc/sys/net/ipv4/tcp_no_metrics_save", "1");  // or one run would teach the next
  // Where ping has no privilege of its own, or loses it in a user namespace, it uses a socket of this kind.
  write_file("/proc/sys/net/ipv4/ping_group_range", fmt::format("{0} {0}", getegid()));
  write_file("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
}

std::size_t count_servers(const NetworkNamespace& place) {
  constexpr std::string_view kListening = "0A";
  constexpr std::string_view kUnconnected = "07";
  const NamespaceGuard inside(place);
  return count_sockets("tcp", kListening) + count_sockets("tcp6", kListening) + count_sockets("udp", kUnconnected) +
         count_sockets("udp6", kUnconnected);
}

}  // namespace nagle::lab
