// How a program was called. Arguments may hold secrets, so they are only asked about, and never printed.
#pragma once

#include <sys/types.h>

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace nagle {

struct Invocation {
  std::string name;
  std::vector<std::string> arguments{};
  /// For ssh: it reads and writes unlike amounts, so it compresses, whether a flag or its config asked for that.
  bool compresses = false;

  /// Whether it has one of these: "-z", also among other letters; "--name", also with a value; or any other word.
  [[nodiscard]] bool has(std::initializer_list<std::string_view> options) const;
  /// The value that was given last to one of these options; empty if none was.
  [[nodiscard]] std::string_view value_of(std::initializer_list<std::string_view> options) const;
};

/// Leaves ssh's own options and its destination.
void drop_remote_command(std::vector<std::string>& arguments);

/// A process, then its parent, and so on.
using Lineage = std::vector<Invocation>;

/// From `pid` up to, and without, this process. Empty if it has ended.
Lineage lineage_of(pid_t pid);

}  // namespace nagle
