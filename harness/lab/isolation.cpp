#include "lab/isolation.hpp"

#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>

#include "support/descriptor.hpp"
#include "support/failure.hpp"
#include "sys/text.hpp"

namespace nagle::lab {
namespace {

/// sshd assumes that user 0 can change its user and groups. Where root cannot, as in some containers, it gets this id.
constexpr uid_t kStandInForRoot = 1000;

bool file_holds(const char* path, std::string_view value) {
  return access(path, R_OK) == 0 && trim(read_file(path)) == value;
}

std::string remedy() {
  struct Restriction {
    const char* path;
    std::string_view value;
    std::string_view cure;
  };
  static constexpr auto kRestrictions = std::to_array<Restriction>({
      {"/proc/sys/user/max_user_namespaces", "0", "user.max_user_namespaces=10000"},
      {"/proc/sys/kernel/unprivileged_userns_clone", "0", "kernel.unprivileged_userns_clone=1"},
      {"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1", "kernel.apparmor_restrict_unprivileged_userns=0"},
  });
  for (const auto& [path, value, cure] : kRestrictions) {
    if (file_holds(path, value)) {
      return fmt::format("Run it with sudo, or allow them until the next boot: sudo sysctl -w {}", cure);
    }
  }
  return "Run it with sudo; a container must be started with --privileged";
}

/// Lets the lab's programs do to its network what root could, such as choose any congestion control that is loaded.
void pass_on_network_capabilities() {
  constexpr std::string_view kWhat = "keep capabilities in the user namespace";
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  checked(syscall(SYS_capget, &header, sets.data()), kWhat);
  sets[0].inheritable = 1U << CAP_NET_ADMIN | 1U << CAP_NET_RAW;
  checked(syscall(SYS_capset, &header, sets.data()), kWhat);
  for (const long capability : {CAP_NET_ADMIN, CAP_NET_RAW}) {
    checked(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0L, 0L), kWhat);
  }
}

void enter_user_namespace() {
  const uid_t user = geteuid();
  const gid_t group = getegid();
  checked(unshare(CLONE_NEWUSER), "make a user namespace");
  write_file("/proc/self/setgroups", "deny");
  write_file("/proc/self/uid_map", fmt::format("{} {} 1", user == 0 ? kStandInForRoot : user, user));
  write_file("/proc/self/gid_map", fmt::format("{0} {0} 1", group));
  checked(unshare(CLONE_NEWNS | CLONE_NEWNET), "make a network namespace");
  pass_on_network_capabilities();
}

}  // namespace

Privilege isolate() {
  try {
    const bool root =
        geteuid() == 0 && !file_holds("/proc/self/setgroups", "deny") && unshare(CLONE_NEWNS | CLONE_NEWNET) == 0;
    if (!root) enter_user_namespace();
    // Without this, the lab's mounts would spread to the machine.
    checked(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "make the lab's mounts private");
    write_file("/proc/sys/net/ipv4/tcp_sack", "1");  // containers often mount /proc/sys read-only
    return root ? Privilege::root : Privilege::user_namespace;
  } catch (const Failure& failure) {
    throw Failure(fmt::format("the lab needs root or user namespaces, which are restricted here ({}).\n{}",
                              failure.what(), remedy()));
  }
}

}  // namespace nagle::lab
