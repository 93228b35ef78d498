#include "launch/preload.hpp"

#include <algorithm>
#include <filesystem>

#include "policy/layers.hpp"
#include "socket/report.hpp"
#include "support/failure.hpp"

namespace nagle {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLibraryName = "libnagle.so";

/// LD_PRELOAD without any copy of this library: two copies would each hold bytes of their own.
std::string other_preloads() {
  std::string kept;
  for (std::string_view list = variable("LD_PRELOAD"); !list.empty();) {
    const std::string_view entry = take_until(list, ": ");
    if (!entry.empty() && base_name(entry) != kLibraryName) kept.append(kept.empty() ? "" : ":").append(entry);
  }
  return kept;
}

std::string preloads_with_library() {
  const std::string library = find_library();
  if (library.find_first_of(": ") != std::string::npos) {
    throw Failure(fmt::format("LD_PRELOAD cannot name '{}', as it splits at spaces and colons; move it", library));
  }
  const std::string others = other_preloads();
  if (others.empty()) return library;
  // AddressSanitizer ends a program in which its runtime does not come first.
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

}  // namespace

std::string find_library() {
  const fs::path bin = fs::read_symlink("/proc/self/exe").parent_path();
  const fs::path installed = (bin / NAGLE_LIBRARY_FROM_BIN / kLibraryName).lexically_normal();
  for (const fs::path& candidate : {installed, bin.parent_path() / "lib" / kLibraryName}) {
    if (fs::exists(candidate)) return candidate;
  }
  throw Failure(fmt::format("{} is missing; install it with this nagle", installed.string()));
}

void load_policy(const PolicyFlags& flags, Policy& policy) {
  const std::string config = config_with(flags);
  const std::string overrides = overrides_with(flags);
  const Sources sources{config, variable("XDG_CONFIG_HOME"), variable("HOME"), variable(kPolicyVariable), overrides};
  if (const auto error = load_layers(sources, policy)) throw WrongCall(error->c_str());
}

Settings parse_alone(const std::string& policy) {
  if (policy.find_first_not_of(", \t\r\n") == std::string::npos) throw WrongCall("-p: the policy is empty");
  Policy parsed;
  if (const auto error = parsed.add_string(policy, "-p")) throw WrongCall(error->c_str());
  return parsed.resolve({}).settings;
}

EnvironmentChanges layered_environment(const PolicyFlags& flags) {
  // Absolute, since the command's children may start in another directory.
  const std::string config = config_with(flags);
  return {{"LD_PRELOAD", preloads_with_library()},
          {kConfigVariable, unless_empty(config.empty() ? config : fs::absolute(config).string())},
          {kOverrideVariable, unless_empty(overrides_with(flags))}};
}

EnvironmentChanges standalone_environment(const std::string& policy) {
  return {{"LD_PRELOAD", preloads_with_library()},
          {kConfigVariable, "/dev/null"},
          {kPolicyVariable, policy},
          {kOverrideVariable, std::nullopt}};
}

EnvironmentChanges environment_without_library() {
  EnvironmentChanges changes{{"LD_PRELOAD", unless_empty(other_preloads())}};
  for (const char* name : {kConfigVariable, kPolicyVariable, kOverrideVariable, kLogVariable, kReportVariable}) {
    changes[name] = std::nullopt;
  }
  return changes;
}

}  // namespace nagle
