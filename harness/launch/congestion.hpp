// Whether a congestion control is there for an unprivileged program, now and after a reboot. Nothing here loads one.
#pragma once

#include <optional>
#include <string>

namespace nagle {

/// What the machine says of one congestion control.
struct CongestionModule {
  std::string name;            ///< such as bbr
  std::string available{};     ///< tcp_available_congestion_control
  std::string in_use{};        ///< tcp_congestion_control; the kernel loads the default when that is set at boot
  bool is_module = false;      ///< loaded as a module, not built in
  std::string boot_modules{};  ///< the lines of modules-load.d

  static CongestionModule read(const std::string& name);

  [[nodiscard]] bool loaded() const;
  /// A sentence with the remedy, if it is not loaded or will be gone after a reboot.
  [[nodiscard]] std::optional<std::string> warning() const;
};

}  // namespace nagle
