// A lab with a ping beside tests/programs/stream.py.
#pragma once

#include <sstream>
#include <vector>

#include "support/shell.hpp"

namespace nagle::test {

/// A plain transfer fills its queue, which adds 300 ms.
inline const std::string kHomeLine = "rate=16Mbit,rtt=20ms,queue=400";

class SteeredLab : public Scratch {
 protected:
  [[nodiscard]] Result lab(const std::string& link, const std::string& script) const {
    write("script", "set -e\nping -i 0.05 lab >ping &\n" + script);
    return sh("cp \"$STREAM\" .; PATH=$PATH:$PWD nagle lab --link " + link + " --far 'stream.py serve' -- bash script",
              {{"STREAM", source_path("tests/programs/stream.py")}});
  }

  /// In Mbit/s, over the last `seconds` of what stream.py recorded.
  [[nodiscard]] double final_rate(const std::string& name, double seconds) const {
    std::vector<std::pair<double, double>> arrivals;
    std::istringstream lines(read(name));
    for (double time = 0, number = 0, bytes = 0; lines >> time >> number >> bytes;) arrivals.emplace_back(time, bytes);
    double total = 0;
    for (const auto& [time, bytes] : arrivals) total += time > arrivals.back().first - seconds ? bytes : 0;
    return total * 8e-6 / seconds;
  }

  /// The median of the last two seconds, in milliseconds.
  [[nodiscard]] double final_ping() const {
    return std::stod(sh("grep -oP 'time=\\K[0-9.]+' ping | tail -n 40 | sort -n | sed -n 20p").out);
  }
};

struct SteeredCase {
  const char* name;
  const char* direction;
  const char* launcher;
};

}  // namespace nagle::test
