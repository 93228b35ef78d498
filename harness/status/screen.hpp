// The whole terminal, taken over for as long as this object lives.
#pragma once

#include <termios.h>

#include <csignal>

#include "status/board.hpp"
#include "support/descriptor.hpp"

namespace nagle::status {

/// It holds back the signals that end or stop a program, and gives the terminal back before they take effect.
class Screen {
 public:
  enum class Event : std::uint8_t { none, redraw, quit };

  /// Whether stdout is a terminal that can be redrawn.
  static bool is_available();
  /// Whether the locale has block characters.
  static bool has_unicode();

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  [[nodiscard]] static Canvas canvas();
  static void show(const std::vector<std::string>& lines);

  /// Waits for that long at most. Throws Interrupted.
  Event wait(Seconds time);

 private:
  void take();
  void give_back();

  sigset_t former_mask_{};
  Descriptor signals_;
  std::optional<termios> former_modes_;  ///< of stdin, if keys are read from it
};

}  // namespace nagle::status
