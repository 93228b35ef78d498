#include "launch/preload.hpp"

#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "drive/job_page.hpp"
#include "launch/preflight.hpp"
#include "policy/layers.hpp"
#include "support/failure.hpp"
#include "support/procfs.hpp"
#include "tcp/report.hpp"

namespace nagle {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLibraryName = "libnagle.so";

/// LD_PRELOAD without any copy of this library: two copies would each buffer writes of their own.
std::string other_preloads() {
  std::string kept;
  for (std::string_view list = variable("LD_PRELOAD"); !list.empty();) {
    const std::string_view entry = take_until(list, ": ");
    if (!entry.empty() && base_name(entry) != kLibraryName) kept.append(kept.empty() ? "" : ":").append(entry);
  }
  return kept;
}

/// The loader splits LD_PRELOAD at spaces and colons, expands $LIB and its like, and has no way to escape them.
bool loader_takes(const std::string& path) {
  return path.starts_with('/') && path.find_first_of(": $") == std::string::npos;
}

/// Whoever can write to the directory chooses what is loaded.
bool make_own_directory(const std::string& path) {
  mkdir(path.c_str(), 0755);
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/// The empty object that makes glibc's loader, and no other, load the library: see preload/CMakeLists.txt.
fs::path filter_beside(const fs::path& library) { return library.parent_path() / kFilterFolder / kLibraryName; }

/// A library that was copied by hand may have none.
bool has_filter(const fs::path& library) { return access(filter_beside(library).c_str(), R_OK) == 0; }

bool make_own_link(const fs::path& target, const fs::path& link) {
  if (!make_own_directory(link.parent_path())) return false;
  std::error_code ignored;
  fs::create_symlink(target, link, ignored);
  return fs::read_symlink(link, ignored) == target;
}

/// A path that LD_PRELOAD can hold: the library's own, or else that of a link to it, with one to its filter. The links
/// have to stay, as the command may start other programs at any time.
std::string loadable_path(const std::string& library) {
  if (loader_takes(library)) return library;
  const std::string name = fmt::format("nagle-{}-{:x}", geteuid(), std::hash<std::string>{}(library));
  const std::string cache = variable("HOME").empty() ? "" : fmt::format("{}/.cache", variable("HOME"));
  for (const std::string_view parent :
       {variable("XDG_RUNTIME_DIR"), std::string_view(cache), std::string_view("/tmp")}) {
    const fs::path link = fs::path(parent) / name / kLibraryName;
    if (loader_takes(link) && make_own_link(library, link) &&
        make_own_link(filter_beside(library), filter_beside(link))) {
      return link;
    }
  }
  throw Failure(fmt::format("LD_PRELOAD cannot hold '{}'; install it under a path without spaces, : or $", library));
}

/// A program built with AddressSanitizer refuses to start unless its runtime is the first library, in case another one
/// replaces malloc. This library does not.
std::string sanitizer_options() {
  constexpr std::string_view kSkipCheck = "verify_asan_link_order=0";
  const std::string_view given = variable("ASAN_OPTIONS");
  if (given.find(kSkipCheck) != std::string_view::npos) return std::string(given);
  return fmt::format("{}{}{}", kSkipCheck, given.empty() ? "" : ":", given);
}

std::string preloads_with_library() {
  std::string library = loadable_path(find_library());
  if (has_filter(library)) library = filter_beside(library);
  const std::string others = other_preloads();
  if (others.empty()) return library;
  // Whoever preloads AddressSanitizer means it to come first.
  return others.find("libasan") != std::string::npos ? others + ':' + library : library + ':' + others;
}

std::string overrides_with(const PolicyFlags& flags) {
  std::string overrides(variable(kOverrideVariable));
  for (std::string policy : flags.policies) {
    std::ranges::replace(policy, '\n', ' ');
    overrides += (overrides.empty() ? "" : "\n") + policy;
  }
  return overrides;
}

std::string config_with(const PolicyFlags& flags) {
  return flags.config.empty() ? std::string(variable(kConfigVariable)) : flags.config;
}

std::optional<std::string> unless_empty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

std::string base_with(const PolicyFlags& flags) {
  return flags.base.empty() ? std::string(variable(kBaseVariable)) : flags.base;
}

/// This program's file; empty if that is not known. Without /proc there is only the name that was given to exec, which
/// is that of a script if nagle is its interpreter. nagle never changes directory, so a relative name still holds.
fs::path own_file() {
  std::error_code error;
  fs::path linked = fs::read_symlink("/proc/self/exe", error);
  if (!error) return linked;
  const auto* executed = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  return executed != nullptr && is_this_program(executed) ? fs::canonical(executed, error) : fs::path();
}

/// Where the library is or, if it is missing, where it should be. Empty if that is not known.
fs::path library_place() {
  std::error_code ignored;
  const fs::path bin = own_file().parent_path();
  if (!bin.is_absolute()) return {};
  const fs::path installed = (bin / NAGLE_LIBRARY_FROM_BIN / kLibraryName).lexically_normal();
  const fs::path built = bin.parent_path() / "lib" / kLibraryName;
  return !fs::exists(installed, ignored) && fs::exists(built, ignored) ? built : installed;
}

EnvironmentChanges policy_variables(const PolicyFlags& flags) {
  // Absolute, since the command's children may start in another directory.
  const std::string config = config_with(flags);
  return {{kBaseVariable, unless_empty(base_with(flags))},
          {kConfigVariable, unless_empty(config.empty() ? config : fs::absolute(config).string())},
          {kOverrideVariable, unless_empty(overrides_with(flags))},
          {kWarningsVariable, std::nullopt}};
}

}  // namespace

// Only a program that was started by the dynamic loader is told where that is.
bool is_static_build() { return getauxval(AT_BASE) == 0; }

// The static file may be copied anywhere, so a library beside it could be anybody's.
bool library_is_installed() { return !is_static_build() && access(library_place().c_str(), F_OK) == 0; }

std::string find_library() {
  if (library_is_installed()) return library_place();
  if (is_static_build()) {
    throw Failure(
        "this needs the library, libnagle.so, and this static nagle has none; use `nagle CMD`, which works "
        "without it, or install libnagle in full");
  }
  if (library_place().empty()) throw Failure("cannot tell where this nagle and its library are; mount /proc");
  throw Failure(fmt::format("{} is missing; install it with this nagle", library_place().string()));
}

void load_policy(const PolicyFlags& flags, Policy& policy) {
  const std::string config = config_with(flags);
  const std::string overrides = overrides_with(flags);
  const std::string base = base_with(flags);
  Sources sources{config, variable("XDG_CONFIG_HOME"), variable("HOME"), variable(kPolicyVariable), overrides};
  sources.base = base;
  if (const auto error = load_layers(sources, policy)) throw WrongCall(error->c_str());
}

Settings parse_alone(std::span<const std::string> layers) {
  Policy parsed;
  for (const std::string& policy : layers) {
    if (policy.find_first_not_of(", \t\r\n") == std::string::npos) throw WrongCall("-p: the policy is empty");
    if (const auto error = parsed.add_string(policy, "-p")) throw WrongCall(error->c_str());
  }
  return parsed.resolve({}).settings;
}

EnvironmentChanges layered_environment(const PolicyFlags& flags) {
  EnvironmentChanges changes = policy_variables(flags);
  changes.insert({{"LD_PRELOAD", preloads_with_library()}, {"ASAN_OPTIONS", sanitizer_options()}});
  return changes;
}

EnvironmentChanges supervised_environment(const PolicyFlags& flags, const std::string& program) {
  const std::optional<Obstacle> obstacle = preload_obstacle(program);
  const bool would_fail = obstacle && (obstacle->kind == Obstacle::Kind::foreign ||
                                       (obstacle->kind == Obstacle::Kind::other_libc && !has_filter(library_place())));
  return library_is_installed() && !would_fail ? layered_environment(flags) : policy_variables(flags);
}

EnvironmentChanges standalone_environment(const std::string& policy) {
  return {{"LD_PRELOAD", preloads_with_library()}, {"ASAN_OPTIONS", sanitizer_options()},
          {kConfigVariable, "/dev/null"},          {kPolicyVariable, policy},
          {kBaseVariable, std::nullopt},           {kOverrideVariable, std::nullopt},
          {kWarningsVariable, std::nullopt},       {kSharesVariable, std::nullopt}};
}

EnvironmentChanges environment_without_library() {
  EnvironmentChanges changes{{"LD_PRELOAD", unless_empty(other_preloads())}};
  for (const char* name : {kBaseVariable, kConfigVariable, kPolicyVariable, kOverrideVariable, kLogVariable,
                           kReportVariable, kSharesVariable, kWarningsVariable}) {
    changes[name] = std::nullopt;
  }
  return changes;
}

}  // namespace nagle
