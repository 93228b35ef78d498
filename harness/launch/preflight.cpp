#include "launch/preflight.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <array>
#include <cstring>

#include "launch/congestion.hpp"
#include "support/descriptor.hpp"
#include "support/environment.hpp"
#include "support/failure.hpp"
#include "support/lists.hpp"
#include "support/procfs.hpp"
#include "tcp/binding.hpp"
#include "tcp/option.hpp"

/// The linker defines this, so it is there without /proc too.
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) own_elf_header asm("__ehdr_start");

namespace nagle {
namespace {

using Reason = std::optional<std::string>;

/// Any file may be given, so what lies past its end reads as zeros.
class Executable {
 public:
  explicit Executable(const std::string& path) : file_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {}

  template <class Record>
  [[nodiscard]] Record at(std::uint64_t offset) const {
    Record record{};
    return pread(file_.get(), &record, sizeof record, static_cast<off_t>(offset)) < 0 ? Record{} : record;
  }

  [[nodiscard]] std::string text_at(std::uint64_t offset) const {
    const auto bytes = at<std::array<char, 256>>(offset);
    return {bytes.data(), strnlen(bytes.data(), bytes.size())};
  }

  [[nodiscard]] ElfW(Ehdr) header() const { return at<ElfW(Ehdr)>(0); }

  /// The dynamic loader that it names; empty if it is static.
  [[nodiscard]] std::string loader() const {
    const ElfW(Ehdr) elf = header();
    for (std::uint64_t index = 0; index < elf.e_phnum; ++index) {
      const auto segment = at<ElfW(Phdr)>(elf.e_phoff + index * elf.e_phentsize);
      if (segment.p_type == PT_INTERP) return text_at(segment.p_offset);
    }
    return "";
  }

  /// Stripping leaves these sections in.
  [[nodiscard]] bool is_go() const {
    const ElfW(Ehdr) elf = header();
    const auto section = [&](std::uint64_t index) { return at<ElfW(Shdr)>(elf.e_shoff + index * elf.e_shentsize); };
    const std::uint64_t names = section(elf.e_shstrndx).sh_offset;
    for (std::uint64_t index = 0; index < elf.e_shnum; ++index) {
      const std::string name = text_at(names + section(index).sh_name);
      if (name == ".go.buildinfo" || name == ".note.go.buildid" || name == ".gopclntab") return true;
    }
    return false;
  }

 private:
  Descriptor file_;
};

Reason privilege_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  if ((status.st_mode & S_ISUID) != 0) return "is setuid, so it ignores LD_PRELOAD unless its owner runs it";
  if ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) return "is setgid, so it ignores LD_PRELOAD";
  if (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0) {
    return "has file capabilities, so it ignores LD_PRELOAD";
  }
  return std::nullopt;
}

std::optional<Obstacle> build_of(const Executable& file) {
  using enum Obstacle::Kind;
  const ElfW(Ehdr) theirs = file.header();
  if (std::memcmp(theirs.e_ident, ELFMAG, SELFMAG) != 0) return std::nullopt;
  const ElfW(Ehdr)& ours = own_elf_header;
  if (theirs.e_ident[EI_CLASS] != ours.e_ident[EI_CLASS] || theirs.e_machine != ours.e_machine) {
    return Obstacle{foreign, "is built for another architecture than the library"};
  }
  const Obstacle go{bypasses, "is a Go program, whose own sockets bypass the library"};
  if (file.loader().empty())
    return file.is_go() ? go : Obstacle{bypasses, "is statically linked, so it cannot load the library"};
  if (file.loader().find("musl") != std::string::npos) {
    return Obstacle{other_libc, "is built for another libc than the library"};
  }
  return file.is_go() ? std::optional(go) : std::nullopt;
}

/// The program that a "#!" line runs, looking through env.
std::string interpreter_in(std::string_view start_of_file) {
  std::string_view line = skip(take_until(start_of_file, "\n"), 2);
  while (!line.empty()) {
    const std::string_view word = take_until(line, " \t");
    const bool for_env = base_name(word) == "env" || word.starts_with('-') || word.find('=') != std::string_view::npos;
    if (!word.empty() && !for_env) return std::string(word);
  }
  return "";
}

bool runs_any_of(const std::vector<std::string>& command, std::initializer_list<std::string_view> programs) {
  // Words are split again, as in sh -c 'tar c . | ssh host ...'.
  for (std::string_view words : command) {
    while (!words.empty()) {
      if (contains(programs, base_name(take_until(words, " \t\n;|&()")))) return true;
    }
  }
  return false;
}

void try_binding(const Settings& settings, std::map<Key, std::string>& shortfalls) {
  const Value& source = settings[Key::source];
  const int family = source.is_set() && !source.address().is_v4() ? AF_INET6 : AF_INET;
  const Descriptor trial(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int no_socket = trial ? 0 : errno;
  for (const Key key : {Key::interface, Key::source}) {
    if (!settings[key].is_set()) continue;
    int error = no_socket;
    if (trial && key == Key::source) error = bind_to_address(trial.get(), source.address());
    if (trial && key == Key::interface) error = bind_to_device(trial.get(), settings[key]);
    if (error != 0) shortfalls[key] = explain_binding(key, settings[key], error).add(", so its connects will fail");
  }
}

Outcome try_option(const Option& option, const Value& wanted) {
  // A trial would have to listen.
  if (option.key == Key::backlog) {
    const std::int64_t most = number_in(read_proc("/proc/sys/net/core/somaxconn"));
    return {0, most > 0 ? Value::of(std::min(wanted.number, most)) : wanted};
  }
  const int type = option.timing == Timing::udp ? SOCK_DGRAM : SOCK_STREAM;
  const Descriptor trial(socket(option.level == IPPROTO_IPV6 ? AF_INET6 : AF_INET, type | SOCK_CLOEXEC, 0));
  return trial ? apply_option(trial.get(), option, wanted) : Outcome{errno, {}};
}

}  // namespace

std::map<Key, std::string> shortfalls_here(const Settings& settings) {
  std::map<Key, std::string> shortfalls;
  for (const Option& option : kOptions) {
    const Value& wanted = settings[option.key];
    if (!wanted.is_set() || option.timing == Timing::library) continue;
    const bool loads = option.key == Key::congestion && !CongestionModule::read(wanted.name.data()).loaded();
    if (const auto shortfall = explain_shortfall(option, wanted, try_option(option, wanted))) {
      shortfalls.emplace(option.key, shortfall->view());
    } else if (loads) {
      warn(fmt::format("{} was not loaded, and trying it has loaded it until the next boot; to load it for good: {}",
                       wanted.name.data(), command_to_load(wanted.name.data()).view()));
    }
  }
  if (settings.binds()) try_binding(settings, shortfalls);
  return shortfalls;
}

std::string Obstacle::advice() const {
  if (kind == Kind::privileged) return fact + "; to reach it from outside, use: sudo nagle CMD";
  return fmt::format("{}{}; to reach it from outside, leave out `run`: nagle CMD", fact,
                     kind != Kind::foreign ? " (a child such as ssh is covered)" : "");
}

bool is_go_program(const std::string& path) { return Executable(path).is_go(); }

bool is_this_program(const std::string& path) {
  const ElfW(Ehdr) header = Executable(path).header();
  return std::memcmp(&header, &own_elf_header, sizeof header) == 0;
}

std::optional<Obstacle> preload_obstacle(const std::string& program) {
  constexpr int kMostInterpreters = 4;  // the kernel's own limit
  std::optional<std::string> path = find_program(program);
  for (int depth = 0; path && depth <= kMostInterpreters; ++depth) {
    const Executable file(*path);
    if (const std::string start = file.text_at(0); start.starts_with("#!")) {
      path = find_program(interpreter_in(start));
      continue;
    }
    const Reason privilege = privilege_of(*path);
    std::optional<Obstacle> obstacle = privilege ? Obstacle{Obstacle::Kind::privileged, *privilege} : build_of(file);
    if (obstacle) obstacle->fact.insert(0, *path + ' ');
    return obstacle;
  }
  return std::nullopt;
}

std::string explain_no_connection(const std::vector<std::string>& command, bool supervised) {
  const std::string fact = "no TCP connection was seen";
  if (const auto obstacle = preload_obstacle(command.front())) {
    if (!supervised || obstacle->kind == Obstacle::Kind::privileged) return fact + ": " + obstacle->advice();
    return fact + ": the command made none, or only brief ones, which cannot be seen from outside";
  }
  if (runs_any_of(command, {"sudo", "doas", "su", "pkexec"})) {
    return fact + "; sudo and its like remove LD_PRELOAD, so put nagle after them";
  }
  if (runs_any_of(command, {"ssh", "scp", "sftp", "sshfs", "rsync", "borg", "borgmatic", "git"})) {
    return fact +
           ". If the command reached another host, ssh probably shared the connection of a ControlMaster; "
           "ssh -o ControlPath=none opens its own";
  }
  return fact + ": the command made none, or left it to a process without the library (a daemon, ssh's ControlMaster" +
         (supervised ? ")" : ", a static or Go program)");
}

}  // namespace nagle
