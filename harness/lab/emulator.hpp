// Carries packets between two devices, as the link's model says.
#pragma once

#include <atomic>
#include <thread>

#include "lab/port.hpp"
#include "lab/punctuality.hpp"

namespace nagle::lab {

/// Runs in a thread of its own from construction until stop().
class Emulator {
 public:
  Emulator(const Link& link, const char* near_device, const char* far_device);
  Emulator(const Emulator&) = delete;
  Emulator& operator=(const Emulator&) = delete;
  ~Emulator() { stop(); }

  Punctuality stop();

 private:
  /// A device, and the direction of the link that starts at it.
  struct Side {
    Port port;
    Channel outward;
    Time clock{};  ///< the latest time that the channel was given
  };

  void run();
  void forward(Side& from, Port& to);
  void sleep(Time last_pass);

  Time::duration one_way_;
  Time::duration tick_;
  Side near_;
  Side far_;
  Punctuality punctuality_;
  std::vector<Packet> batch_;
  std::atomic<bool> stopping_ = false;
  Pipe alarm_;  ///< closed to wake the thread
  std::thread thread_;
};

}  // namespace nagle::lab
