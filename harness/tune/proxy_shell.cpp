#include "tune/proxy_shell.hpp"

#include <filesystem>

#include "support/descriptor.hpp"
#include "support/format.hpp"

namespace nagle::tune {
namespace {

/// It is called with -c and "exec PROGRAM ARGUMENTS". ProxyJump's has -W '[HOST]:PORT', whatever the program's name.
constexpr std::string_view kScript = R"sh(#!/bin/sh
command=${{2#exec }}
program=${{command%%[[:space:]]*}}
case "${{program##*/}} $command" in
  "ssh "* | *" -W '["*)
    set -- "$1" "exec $program -S none -o BatchMode=yes -o PermitLocalCommand=no ${{command#"$program"}}"
esac
exec {} "$@"
)sh";

Descriptor write_script() {
  const std::string_view shell = variable("SHELL");
  Descriptor file = memory_file();
  write_all(file.get(), fmt::format(kScript, shell_quote(shell.empty() ? "/bin/sh" : shell)));
  return file;
}

}  // namespace

EnvironmentChanges proxy_shell() {
  // ssh closes the descriptors that it inherits, so the path names this process's.
  static const Descriptor script = write_script();
  const std::string path = std::filesystem::canonical("/proc/self/fd") / std::to_string(script.get());
  if (access(path.c_str(), X_OK) != 0) return {};
  return {{"SHELL", path}};
}

}  // namespace nagle::tune
