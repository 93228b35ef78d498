#include "lab/files.hpp"

#include <fcntl.h>
#include <pwd.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <filesystem>
#include <map>

#include "lab/network.hpp"
#include "support/failure.hpp"
#include "support/lists.hpp"
#include "sys/text.hpp"

namespace nagle::lab {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

std::string text_of(const std::string& path) { return access(path.c_str(), R_OK) == 0 ? read_file(path) : ""; }

/// The lines of `text` that start with none of `prefixes`.
std::string without_lines(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  std::string kept;
  while (!text.empty()) {
    const std::string_view line = take_until(text, "\n");
    const auto starts_line = [line](std::string_view prefix) { return trim(line).starts_with(prefix); };
    if (std::ranges::none_of(prefixes, starts_line)) kept.append(line) += '\n';
  }
  return kept;
}

void make_directory(const std::string& path, mode_t mode) {
  checked(mkdir(path.c_str(), mode), "make " + path);
  checked(chmod(path.c_str(), mode), "make " + path);  // whatever the umask
}

/// Covers `directory` with one in memory, and mounts the machine's entries into that, except those in `left_out`.
void mirror(const std::string& directory, const Names& left_out) {
  const Descriptor original(checked(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open " + directory));
  checked(mount("nagle-lab", directory.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, "mode=755"),
          "mount the lab's " + directory);
  for (const fs::directory_entry& entry : fs::directory_iterator(fmt::format("/proc/self/fd/{}", original.get()))) {
    const fs::path name = entry.path().filename();
    const fs::path target = directory / name;
    if (contains(left_out, name.string())) continue;
    std::error_code gone;  // entries come and go, and the lab does without one that cannot be had
    if (entry.is_symlink(gone)) {
      fs::copy_symlink(entry.path(), target, gone);
      continue;
    }
    if (entry.is_directory(gone)) {
      make_directory(target, 0755);
    } else {
      write_file(target, "");
    }
    mount(entry.path().c_str(), target.c_str(), nullptr, MS_BIND | MS_REC, nullptr);
  }
}

/// The lab needs room for its files, sshd needs /run/sshd, and making either on the machine would leave something
/// behind after a SIGKILL.
void mount_private_run() {
  // nscd would answer from the machine's files, and sshd would note logins in utmp.
  mirror("/run", {"nagle-lab", "sshd", "nscd", "utmp"});
  make_directory(kLabDirectory, 0755);
  make_directory(kLabHome, 0700);
  make_directory("/run/sshd", 0755);
}

/// Gives the files that the lab overlays empty stand-ins to be mounted on. The kernel takes a mount away when the file
/// under it is replaced from outside, as `useradd` does to /etc/passwd, and the machine's file would show again.
void make_stand_ins(const std::string& directory, const Names& names) {
  if (!fs::is_directory(directory)) return;
  mirror(directory, names);
  for (const std::string& name : names) {
    const std::string path = fs::path(directory) / name;
    write_file(path, "");
    checked(chmod(path.c_str(), 0644), "write " + path);
  }
  // A new file would be lost with the lab, so making one fails. The mounts inside stay writable.
  checked(mount(nullptr, directory.c_str(), nullptr, MS_REMOUNT | MS_RDONLY | MS_NOSUID | MS_NODEV, nullptr),
          "mount the lab's " + directory);
}

/// The text of each file that the lab has in place of the machine's, by its name in /etc.
using Files = std::map<std::string, std::string>;

Files host_files() {
  utsname machine{};
  uname(&machine);
  return {{"hosts", host_names() + fmt::format("127.0.0.1 localhost {}\n::1 ip6-localhost\n", machine.nodename)},
          // With these two, a name gives all its addresses, in the same order on every machine.
          {"host.conf", "multi on\n"},
          {"gai.conf", ""},
          {"nsswitch.conf",
           "hosts: files\nshadow: files\n" + without_lines(text_of("/etc/nsswitch.conf"), {"hosts:", "shadow:"})}};
}

Files user_files(Privilege privilege) {
  const passwd* account = getpwuid(geteuid());
  const std::string name = account != nullptr ? account->pw_name : "nagle";
  const char* shell = access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh";
  Files files{{"passwd", fmt::format("{}:*:{}:{}::{}:{}\n", name, geteuid(), getegid(), kLabHome, shell) +
                             without_lines(text_of("/etc/passwd"), {name + ':'})},
              {"shadow", ""}};  // sshd refuses an account whose password is locked, as root's often is
  if (privilege == Privilege::user_namespace) {
    // sshd gives up on a terminal that it cannot hand to the group tty, which has no number in a user namespace.
    files["group"] = without_lines(text_of("/etc/group"), {"tty:"}) +
                     fmt::format("tty:x:{}:\n", trim(read_file("/proc/sys/kernel/overflowgid")));
  }
  return files;
}

}  // namespace

void overlay_file(const std::string& path, const std::string& text) {
  struct stat original {};
  if (stat(path.c_str(), &original) != 0) return;
  const std::string cover = fmt::format("{}/{}", kLabDirectory, base_name(path));
  write_file(cover, text);
  checked(chmod(cover.c_str(), original.st_mode & 0644), "write " + cover);
  checked(mount(cover.c_str(), path.c_str(), nullptr, MS_BIND, nullptr), "give the lab its own " + path);
}

void set_up_files(Privilege privilege) {
  mount_private_run();
  Files files = host_files();
  files.merge(user_files(privilege));
  make_stand_ins("/etc", map_each(files, &Files::value_type::first));
  make_stand_ins("/etc/ssh", {"ssh_config"});
  for (const auto& [name, text] : files) overlay_file("/etc/" + name, text);
  if (privilege == Privilege::root) {
    for (const char* record : {"/var/log/wtmp", "/var/log/btmp", "/var/log/lastlog"}) overlay_file(record, "");
  }
}

}  // namespace nagle::lab
