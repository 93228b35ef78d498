#include "policy/layers.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cerrno>

#include "sys/kernel.hpp"

namespace nagle {
namespace {

using Error = std::optional<Message>;
using FileName = Text<255>;

/// The layers after a mistake are read all the same, for Policy::may_bind.
void keep_first(Error& first_error, const Error& error) {
  if (!first_error) first_error = error;
}

enum class IfMissing : std::uint8_t { skip, fail };

Error unusable(std::string_view path, std::string_view cause, std::string_view detail = {}) {
  return Message::of(Place{path}.print(), ": ", cause, detail);
}

Error unreadable(std::string_view path, int error) {
  return unusable(path, "cannot be read: ", kernel::describe(error));
}

/// Whether a file that stat refused with `error` is simply not there, as opposed to there but out of reach.
bool is_absent(const Path& path, int error, Arena& scratch) {
  struct stat status {};
  if (lstat(path.c_str(), &status) == 0) return false;  // a dangling link
  if (error != EACCES) return error == ENOENT || error == ENOTDIR;
  // A service that has dropped root but kept root's HOME cannot even see whether the file's directory exists.
  Path* directory = scratch.make<Path>(1).data();
  return directory != nullptr && stat(directory->add(first(path, path.view().rfind('/'))).c_str(), &status) != 0;
}

Error load_file(const Path& path, IfMissing if_missing, Policy& policy) {
  if (path.full()) return unreadable(path, ENAMETOOLONG);
  Arena scratch;
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) {
    const int error = errno;
    if (if_missing == IfMissing::skip && is_absent(path, error, scratch)) return std::nullopt;
    return unreadable(path, error);
  }
  if (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3)) return std::nullopt;  // /dev/null
  if (S_ISDIR(status.st_mode)) return unusable(path, "is a directory, not a config file");
  if (S_ISFIFO(status.st_mode)) return unusable(path, "is a FIFO, not a config file: every process must read it anew");
  if (!S_ISREG(status.st_mode)) return unusable(path, "is a device or a socket, not a config file");

  const kernel::File file(path.c_str(), O_RDONLY);
  if (!file) return unreadable(path, file.error());
  const auto size = static_cast<std::size_t>(std::min<std::int64_t>(status.st_size, kMostConfigBytes + 1));
  const std::span<char> text = scratch.make<char>(size);
  if (text.data() == nullptr) return unreadable(path, ENOMEM);
  std::size_t filled = 0;
  while (filled < text.size()) {
    const long count = kernel::call(SYS_read, file.fd(), &text[filled], text.size() - filled);
    if (count == 0) break;
    if (count < 0) return unreadable(path, static_cast<int>(-count));
    filled += static_cast<std::size_t>(count);
  }
  return policy.add_config({text.data(), filled}, path);
}

/// Calls `visit` with the name of each *.conf file. opendir would allocate.
template <class Visit>
[[gnu::noinline]] long each_config_name(const kernel::File& directory, Visit visit) {
  alignas(dirent64) std::array<char, 1024> entries{};
  long length = kernel::call(SYS_lseek, directory.fd(), 0, SEEK_SET);
  while (length >= 0 && (length = kernel::call(SYS_getdents64, directory.fd(), entries.data(), entries.size())) > 0) {
    for (const char* at = entries.data(); at < entries.data() + length;) {
      const std::string_view name = at + offsetof(dirent64, d_name);
      if (same_word(skip(name, name.rfind('.')), ".conf") && !name.starts_with('.')) visit(name);
      at += reinterpret_cast<const dirent64*>(at)->d_reclen;
    }
  }
  return length;
}

Error load_directory(const Path& path, Arena& scratch, Policy& policy) {
  const kernel::File directory(path.c_str(), O_RDONLY | O_DIRECTORY);
  if (!directory) {
    return directory.error() == ENOENT && is_absent(path, ENOENT, scratch) ? Error{}
                                                                           : unreadable(path, directory.error());
  }

  std::size_t count = 0;
  each_config_name(directory, [&](std::string_view) { ++count; });
  const std::span<FileName> room = scratch.make<FileName>(count);
  Path* file = scratch.make<Path>(1).data();
  if (room.data() == nullptr || file == nullptr) return unreadable(path, ENOMEM);
  count = 0;
  const long result = each_config_name(directory, [&](std::string_view name) {
    if (count < room.size()) room[count++].add(name);
  });
  if (result < 0) return unreadable(path, static_cast<int>(-result));

  const std::span<FileName> names = room.first(count);
  std::ranges::make_heap(names, {}, &FileName::view);
  std::ranges::sort_heap(names, {}, &FileName::view);
  Error error;
  for (const FileName& name : names) {
    file->clear();
    keep_first(error, load_file(file->add(path, '/', name), IfMissing::fail, policy));
  }
  return error;
}

void add_user_config(const Sources& sources, Path& path) {
  // A relative path would make the policy depend on the working directory; the XDG rules call it invalid.
  if (sources.config_home.starts_with('/')) {
    path.add(sources.config_home, "/nagle/nagle.conf");
  } else if (sources.home.starts_with('/')) {
    path.add(sources.home, "/.config/nagle/nagle.conf");
  }
}

Error load_files(const Sources& sources, Policy& policy) {
  // Paths stay off the stack: this runs inside a hook, on whatever small stack the host gave its thread.
  Arena scratch;
  Path* path = scratch.make<Path>(1).data();
  if (path == nullptr) return unreadable("nagle.conf", ENOMEM);
  if (!sources.config.empty()) return load_file(path->add(sources.config), IfMissing::fail, policy);

  Error error = load_file(path->add(sources.system_directory, "/nagle.conf"), IfMissing::skip, policy);
  keep_first(error, load_directory(path->add(".d"), scratch, policy));
  path->clear();
  add_user_config(sources, *path);
  if (!path->empty()) keep_first(error, load_file(*path, IfMissing::skip, policy));
  return error;
}

}  // namespace

Path user_config_path(const Sources& sources) {
  Path path;
  add_user_config(sources, path);
  return path;
}

Error load_layers(const Sources& sources, Policy& policy) {
  Error error = policy.add_string(sources.base, kBaseVariable);
  keep_first(error, load_files(sources, policy));
  keep_first(error, policy.add_string(sources.policy, kPolicyVariable));
  for (std::string_view overrides = sources.overrides; !overrides.empty();) {
    keep_first(error, policy.add_string(take_until(overrides, "\n"), "-p"));
  }
  return error;
}

}  // namespace nagle
