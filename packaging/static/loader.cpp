// What the static nagle does in place of using the dynamic loader.
#include <nss.h>
#include <unistd.h>

#include <string_view>

#include "sys/next_symbol.hpp"

namespace nagle {
namespace {

/// glibc would load the modules that nsswitch.conf names, which belong to another libc than the one linked in here.
/// From 2.34 these two sources are part of libc itself.
[[gnu::constructor]] void use_built_in_name_services() {
  __nss_configure_lookup("hosts", "files dns");
  __nss_configure_lookup("passwd", "files");
  __nss_configure_lookup("group", "files");
  __nss_configure_lookup("services", "files");
}

}  // namespace

void* find_libc_symbol(const char* name) {
  return std::string_view(name) == "syscall" ? reinterpret_cast<void*>(&syscall) : nullptr;
}

}  // namespace nagle
