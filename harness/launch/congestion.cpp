#include "launch/congestion.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "support/procfs.hpp"
#include "tcp/option.hpp"

namespace nagle {
namespace {

bool has_item(std::string_view list, std::string_view separators, std::string_view item) {
  while (!list.empty()) {
    if (trim(take_until(list, separators)) == item) return true;
  }
  return false;
}

/// A file hides those of the same name in the later directories, as in modules-load.d(5).
std::string read_boot_modules() {
  std::string lines = read_proc("/etc/modules");
  std::set<std::string> seen;
  for (const std::string parent : {"/etc", "/usr/local/lib", "/usr/lib", "/lib"}) {
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(parent + "/modules-load.d", absent)) {
      const std::filesystem::path& file = entry.path();
      if (file.extension() == ".conf" && seen.insert(file.filename()).second) lines += '\n' + read_proc(file);
    }
  }
  return lines;
}

}  // namespace

CongestionModule CongestionModule::read(const std::string& name) {
  return {.name = name,
          .available = read_proc("/proc/sys/net/ipv4/tcp_available_congestion_control"),
          .in_use = read_proc("/proc/sys/net/ipv4/tcp_congestion_control"),
          .is_module = access(fmt::format("/sys/module/tcp_{}/initstate", name).c_str(), F_OK) == 0,
          .boot_modules = read_boot_modules()};
}

// On older kernels only the first network namespace has the list. What is unknown is not reported as missing.
bool CongestionModule::loaded() const { return available.empty() || has_item(available, " \n", name); }

std::optional<std::string> CongestionModule::warning() const {
  const Message remedy = command_to_load(name);
  if (!loaded()) return explain_not_loaded(name).c_str();
  const auto at_boot = [this](const char* prefix) { return has_item(boot_modules, "\n", prefix + name); };
  if (!is_module || has_item(in_use, "\n", name) || at_boot("tcp_") || at_boot("tcp-")) return std::nullopt;
  return fmt::format("{} is loaded, but modules-load.d will not load it after a reboot; to load it for good: {}", name,
                     remedy.view());
}

}  // namespace nagle
