#include "runtime/preloads.hpp"

#include <alloca.h>
#include <unistd.h>

#include <climits>

#include "runtime/process.hpp"
#include "sys/kernel.hpp"
#include "sys/pages.hpp"
#include "sys/text.hpp"

namespace nagle::preloads {
namespace {

constexpr std::string_view kAssignment = "LD_PRELOAD=";

/// Null if there is none, or if a seccomp filter forbids looking at files.
char* const* find_assignment(char* const* environment) {
  if (!is_address(environment) || process::sandboxed) return nullptr;
  for (; is_address(*environment); ++environment) {
    if (**environment == 'L' && first(*environment, kAssignment.size()) == kAssignment) return environment;
  }
  return nullptr;
}

/// Only the loader knows where a bare name or a $ leads. The check ignores capabilities, most of which exec drops.
[[gnu::noinline]] bool is_lost_library(std::string_view entry) {
  if (!entry.starts_with('/') || !entry.ends_with("/libnagle.so") || entry.size() >= PATH_MAX) return false;
  if (entry.find('$') != std::string_view::npos) return false;
  auto* path = static_cast<char*>(alloca(entry.size() + 1));
  *std::ranges::copy(entry, path).out = '\0';
  const long result = kernel::call(SYS_faccessat, AT_FDCWD, path, R_OK);
  return result == -ENOENT || result == -ENOTDIR || result == -EACCES;
}

/// The part of the assignment that has to go; empty if there is none.
std::string_view lost_entry(std::string_view assignment) {
  for (std::string_view list = skip(assignment, kAssignment.size()); !list.empty();) {
    const std::string_view entry = take_until(list, ": ");
    if (is_lost_library(entry)) return entry;
  }
  return {};
}

/// The loader passes over the separator that is left.
char* copy_without(std::string_view assignment, std::string_view lost, char* copy) {
  *std::copy(lost.end(), assignment.end(), std::copy(assignment.begin(), lost.begin(), copy)) = '\0';
  return copy;
}

}  // namespace

int with_loadable(char* const* environment, FunctionRef<int(char* const*)> start) {
  char* const* slot = find_assignment(environment);
  const std::string_view assignment = slot != nullptr ? *slot : "";
  const std::string_view lost = lost_entry(assignment);
  if (lost.empty()) return start(environment);
  std::size_t count = 1;
  while (environment[count - 1] != nullptr) ++count;
  auto** copy = static_cast<char**>(alloca(count * sizeof(char*)));
  std::copy_n(environment, count, copy);
  auto* room = static_cast<char*>(alloca(assignment.size()));
  copy[slot - environment] = copy_without(assignment, lost, room);
  return start(copy);
}

void make_own_loadable() {
  char* const* slot = find_assignment(environ);
  const std::string_view assignment = slot != nullptr ? *slot : "";
  const std::string_view lost = lost_entry(assignment);
  char* room = lost.empty() ? nullptr : map_pages(assignment.size());
  if (room != nullptr) *const_cast<char**>(slot) = copy_without(assignment, lost, room);
}

}  // namespace nagle::preloads
