#include "support/environment.hpp"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "sys/text.hpp"

namespace nagle {
namespace {

bool is_executable(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

}  // namespace

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::optional<std::string> find_program(const std::string& program) {
  if (program.find('/') != std::string::npos) return is_executable(program) ? std::optional(program) : std::nullopt;
  std::string_view directories = variable("PATH").empty() ? "/usr/bin:/bin" : variable("PATH");
  while (!directories.empty()) {
    const std::string path = std::filesystem::path(take_until(directories, ":")) / program;
    if (is_executable(path)) return path;
  }
  return std::nullopt;
}

}  // namespace nagle
