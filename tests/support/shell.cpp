#include "support/shell.hpp"

#include <fcntl.h>

#include <csignal>
#include <cstdlib>
#include <ostream>

#include "launch/preload.hpp"
#include "support/descriptor.hpp"
#include "support/failure.hpp"
#include "support/process.hpp"

namespace nagle::test {

std::string build_path(const std::string& relative) {
  const std::string_view other = variable("NAGLE_TEST_BUILD");
  return fmt::format("{}/{}", other.empty() ? NAGLE_BUILD_DIR : other, relative);
}

std::string source_path(const std::string& relative) { return NAGLE_SOURCE_DIR "/" + relative; }

std::ostream& operator<<(std::ostream& stream, const Result& result) {
  return stream << "status " << result.status << "\nstdout:\n" << result.out << "\nstderr:\n" << result.err;
}

Scratch::Scratch() {
  std::string name = std::filesystem::temp_directory_path() / "nagle-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw Failure("cannot create " + name);
  root_ = name;
  std::filesystem::create_directory(root_ / "tmp");
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(root_, ignored);
}

void Scratch::write(const std::string& relative, const std::string& text) const {
  std::filesystem::create_directories((root_ / relative).parent_path());
  write_file(path(relative), text);
}

std::string Scratch::read(const std::string& relative) const { return read_file(path(relative)); }

Result Scratch::sh(const std::string& script, const EnvironmentChanges& environment) const {
  const Descriptor input(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const Descriptor out = memory_file();
  const Descriptor err = memory_file();
  Command command{
      {"bash", "-c", "cd \"$HOME\" || exit\n" + script}, environment, input.get(), out.get(), err.get(), true};
  command.environment.merge(EnvironmentChanges{
      {"PATH", fmt::format("{}:{}:{}:/usr/sbin:/sbin", build_path("bin"), build_path("tests"), variable("PATH"))},
      {"LIBNAGLE", library_path()},
      {"HOME", root_},
      {"TMPDIR", path("tmp")},
      {"XDG_CONFIG_HOME", std::nullopt},
      {"LC_ALL", "C"}});
  command.environment.merge(environment_without_library());

  Child child(command);
  const std::optional<Exit> exit = child.wait_for(std::chrono::seconds(240));
  kill(-child.pid(), SIGKILL);
  return {exit ? exit->status() : -1, read_all(out.get()), read_all(err.get()) + (exit ? "" : "\n[timed out]")};
}

}  // namespace nagle::test
