// Packets in and out of one network device, in batches.
#pragma once

#include <linux/if_packet.h>

#include <array>
#include <functional>
#include <memory>

#include "lab/channel.hpp"
#include "support/descriptor.hpp"

namespace nagle::lab {

/// Both hosts have this hardware address. A device without ARP sends to its own, so neither has to ask.
inline constexpr std::array<std::uint8_t, 6> kHostHardwareAddress{0x02, 0, 0, 0, 0, 0x01};

/// A packet socket for IPv4 and IPv6. It receives through a shared ring, which costs no system call, tells when each
/// packet really came, and is not bound by rmem_max as a socket's buffer is.
class Port {
 public:
  /// `device` is in the calling thread's network namespace.
  explicit Port(const char* device);

  [[nodiscard]] int descriptor() const { return socket_.get(); }

  using Receiver = std::function<void(std::span<const std::uint8_t>, std::chrono::system_clock::time_point)>;
  /// Hands over the packets that are waiting, each with the time at which it came. Does not block.
  void receive(const Receiver& receiver);
  void send(std::span<Packet> packets);

  /// Packets that were lost for want of room in the ring, or refused by the device.
  std::uint64_t overruns();

 private:
  struct Unmap {
    void operator()(std::uint8_t* ring) const;
  };

  Descriptor socket_;
  std::unique_ptr<std::uint8_t, Unmap> ring_;
  std::size_t next_frame_ = 0;
  sockaddr_ll ipv4_host_{};
  sockaddr_ll ipv6_host_{};
  std::uint64_t overruns_ = 0;
};

}  // namespace nagle::lab
