// For tests whose command talks to tests/programs/transfer.cpp.
#pragma once

#include <gmock/gmock.h>

#include "support/shell.hpp"

namespace nagle::test {

class WithSink : public testing::Test, public Scratch {
 protected:
  /// Runs the script while a sink listens, which `transfer send port` reaches.
  [[nodiscard]] Result with_sink(const std::string& script) const {
    return sh("rm -f port.pid; transfer sink port & until [[ -s port.pid ]]; do sleep 0.01; done\n" + script);
  }
};

/// Goes before a command that must run without root's leave to exceed the kernel's limits.
inline const std::string kUnprivileged = "$( ((EUID)) || echo setpriv --bounding-set=-net_admin,-net_raw) ";

}  // namespace nagle::test
