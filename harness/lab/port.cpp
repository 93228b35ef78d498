#include "lab/port.hpp"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <net/if.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>

#include "support/failure.hpp"

namespace nagle::lab {
namespace {

constexpr unsigned kFrameSize = 2048;
/// Room for a whole default send buffer (4 MiB) written at once, and as much again.
constexpr unsigned kFrames = 6144;
constexpr unsigned kRingSize = kFrameSize * kFrames;
constexpr unsigned kBlockSize = 64 * 1024;
constexpr std::size_t kBatch = 64;
/// In a frame, the sender's address follows the header.
constexpr std::size_t kFrameHeaderSize =
    (sizeof(tpacket2_hdr) + TPACKET_ALIGNMENT - 1) / TPACKET_ALIGNMENT * TPACKET_ALIGNMENT;

/// IPv6's own multicast comes at random times, and would change which packets a seed loses.
bool crosses_link(const sockaddr_ll& sender) {
  if (sender.sll_pkttype == PACKET_OUTGOING) return false;
  return sender.sll_protocol == htons(ETH_P_IP) ||
         (sender.sll_protocol == htons(ETH_P_IPV6) && sender.sll_pkttype != PACKET_MULTICAST);
}

template <class Value>
void set_option(const Descriptor& socket, int option, const Value& value) {
  checked(setsockopt(socket.get(), SOL_PACKET, option, &value, sizeof value), "set up the link's packet socket");
}

}  // namespace

void Port::Unmap::operator()(std::uint8_t* ring) const { munmap(ring, kRingSize); }

Port::Port(const char* device)
    : socket_(checked(socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a packet socket for the link")) {
  set_option(socket_, PACKET_VERSION, int{TPACKET_V2});
  set_option(socket_, PACKET_QDISC_BYPASS, 1);
  set_option(socket_, PACKET_RX_RING, tpacket_req{kBlockSize, kRingSize / kBlockSize, kFrameSize, kFrames});
  void* ring = mmap(nullptr, kRingSize, PROT_READ | PROT_WRITE, MAP_SHARED, socket_.get(), 0);
  checked(ring == MAP_FAILED ? -1 : 0, "map the link's packet ring");
  ring_.reset(static_cast<std::uint8_t*>(ring));

  sockaddr_ll host{};
  host.sll_family = AF_PACKET;
  host.sll_protocol = htons(ETH_P_ALL);
  host.sll_ifindex = static_cast<int>(if_nametoindex(device));
  host.sll_halen = kHostHardwareAddress.size();
  std::ranges::copy(kHostHardwareAddress, host.sll_addr);
  checked(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&host), sizeof host), "bind the link's socket");
  ipv4_host_ = ipv6_host_ = host;
  ipv4_host_.sll_protocol = htons(ETH_P_IP);
  ipv6_host_.sll_protocol = htons(ETH_P_IPV6);
}

void Port::receive(const Receiver& receiver) {
  using std::chrono::system_clock;
  // Once round the ring at most, so that a flood cannot keep the caller from sending.
  for (unsigned count = 0; count < kFrames; ++count, next_frame_ = (next_frame_ + 1) % kFrames) {
    std::uint8_t* frame = ring_.get() + next_frame_ * kFrameSize;
    auto& header = *reinterpret_cast<tpacket2_hdr*>(frame);
    const std::atomic_ref status(header.tp_status);
    if ((status.load(std::memory_order_acquire) & TP_STATUS_USER) == 0) return;
    const auto stamp = std::chrono::seconds(header.tp_sec) + std::chrono::nanoseconds(header.tp_nsec);
    if (crosses_link(*reinterpret_cast<const sockaddr_ll*>(frame + kFrameHeaderSize))) {
      receiver({frame + header.tp_net, header.tp_snaplen},
               system_clock::time_point(std::chrono::duration_cast<system_clock::duration>(stamp)));
    }
    status.store(TP_STATUS_KERNEL, std::memory_order_release);
  }
}

void Port::send(std::span<Packet> packets) {
  while (!packets.empty()) {
    std::array<iovec, kBatch> parts{};
    std::array<mmsghdr, kBatch> messages{};
    const std::size_t count = std::min(packets.size(), kBatch);
    for (std::size_t index = 0; index < count; ++index) {
      parts[index] = {packets[index].bytes.data(), packets[index].bytes.size()};
      msghdr& message = messages[index].msg_hdr;
      message.msg_name = is_ipv6(packets[index].bytes) ? &ipv6_host_ : &ipv4_host_;
      message.msg_namelen = sizeof(sockaddr_ll);
      message.msg_iov = &parts[index];
      message.msg_iovlen = 1;
    }
    const int sent = sendmmsg(socket_.get(), messages.data(), static_cast<unsigned>(count), MSG_DONTWAIT);
    if (sent <= 0) ++overruns_;
    packets = packets.subspan(static_cast<std::size_t>(std::max(sent, 1)));
  }
}

std::uint64_t Port::overruns() {
  tpacket_stats counts{};
  socklen_t size = sizeof counts;
  getsockopt(socket_.get(), SOL_PACKET, PACKET_STATISTICS, &counts, &size);
  return overruns_ += counts.tp_drops;
}

}  // namespace nagle::lab
