// For tests whose program is a few lines of Python over tests/programs/peer.py.
#pragma once

#include "transfer.hpp"

namespace nagle::test {

class WithPeer : public WithSink {
 protected:
  /// Runs `script`, in which $PYTHON runs `python`, and $PEER does so without the library.
  [[nodiscard]] Result with_peer(const std::string& script, const std::string& python) const {
    write("main.py", "from peer import *\n" + python);
    return sh(script, {{"PYTHON", "python3 -B main.py"},
                       {"PEER", "env -u LD_PRELOAD python3 -B main.py"},
                       {"PYTHONPATH", source_path("tests/programs")}});
  }

  /// All that it prints.
  [[nodiscard]] std::string output_of(const std::string& script, const std::string& python) const {
    const Result result = with_peer(script, python);
    return result.out + result.err;
  }
};

}  // namespace nagle::test
