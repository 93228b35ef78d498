#include "runtime/process.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#include <climits>
#include <span>

#include "drive/job_page.hpp"
#include "sys/kernel.hpp"
#include "sys/pages.hpp"
#include "tcp/report.hpp"

namespace nagle::process {
namespace {

constinit Start captured;
constinit std::atomic<int> own_id{0};

/// Lasting copies. The usual few fit beside the library's other data, so starting costs no mapping.
class Copies {
 public:
  [[gnu::section(".text.startup"), gnu::noinline]] std::string_view of(std::string_view text,
                                                                       std::string_view directory = {}) {
    const std::size_t size = directory.size() + (directory.empty() ? 0 : 1) + text.size();
    char* copy = size < room_.size() - used_ ? &room_[std::exchange(used_, used_ + size + 1)] : map_pages(size + 1);
    if (copy == nullptr) return text;
    char* end = std::ranges::copy(directory, copy).out;
    if (!directory.empty()) *end++ = '/';
    std::ranges::copy(text, end);
    return {copy, size};
  }

  std::string_view of_path(std::string_view path) {
    char* directory = path.empty() || path.starts_with('/') ? nullptr : map_pages(PATH_MAX);
    if (directory == nullptr) return of(path);
    const std::string_view copy = of(path, kernel::call(SYS_getcwd, directory, PATH_MAX) > 0 ? directory : "");
    unmap_pages(directory, PATH_MAX);
    return copy;
  }

 private:
  std::size_t used_ = 0;
  std::array<char, 512> room_{};
};

constinit Copies copies;

void capture_variable(std::string_view entry) {
  const std::string_view name = first(entry, entry.find('='));
  entry = skip(entry, name.size() + 1);
  Sources& sources = captured.sources;
  if (name == "HOME") sources.home = copies.of(entry);
  if (name == "XDG_CONFIG_HOME") sources.config_home = copies.of(entry);
  if (name == kPolicyVariable) sources.policy = copies.of(entry);
  if (name == kBaseVariable) sources.base = copies.of(entry);
  if (name == kOverrideVariable) sources.overrides = copies.of(entry);
  if (name == kConfigVariable) sources.config = copies.of_path(entry);
  if (name == kLogVariable) {
    captured.log_as_given = copies.of(entry);
    captured.log = entry == "stderr" ? captured.log_as_given : copies.of_path(entry);
  }
  if (name == kReportVariable) captured.report = copies.of(entry);
  if (name == kSharesVariable) captured.shares = copies.of(entry);
  if (name == kWarningsVariable) captured.warnings = copies.of(entry);
}

// Beside the loader's own tables, on pages that every process has mapped already.
[[gnu::section(".text.startup"), gnu::flatten]] void capture() {
  const KeepErrno keep;
  const LockGuard guard(lock);
  if (own_id.load(std::memory_order_relaxed) != 0) return;
  captured.sources.system_directory = Sources{}.system_directory;
  // A setuid program's environment belongs to a user who must not choose what it reads or writes.
  if (getauxval(AT_SECURE) == 0) {
    for (char** entry = environ; *entry != nullptr; ++entry) {
      if (**entry == 'N' || **entry == 'H' || **entry == 'X') capture_variable(*entry);
    }
  }
  const auto* executed = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  const std::string_view path = executed != nullptr ? executed : std::string_view{};
  // Not base_name: its code lies in a page that starting would otherwise not touch.
  captured.program = copies.of(skip(path, path.rfind('/') + 1));
  captured.invoked_as = copies.of(program_invocation_short_name);
  own_id.store(getpid(), std::memory_order_release);
}

}  // namespace

[[gnu::section(".text.startup")]] const Start& start() {
  // environ is null until libc has initialised itself, and a program's preinit functions run before that.
  if (own_id.load(std::memory_order_acquire) == 0 && environ != nullptr) capture();
  return captured;
}

int id() { return own_id.load(std::memory_order_relaxed); }

bool may_act() {
  if (sandboxed) return false;
  start();
  return getpid() == id();
}

void restart_in_child() {
  lock.reset();
  if (id() != 0 && !sandboxed) own_id.store(getpid(), std::memory_order_relaxed);
}

}  // namespace nagle::process
