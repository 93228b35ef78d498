#include "lab/namespace.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "support/failure.hpp"

namespace nagle::lab {
namespace {

Descriptor current_namespace() {
  return Descriptor(checked(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC), "open a network namespace"));
}

}  // namespace

NetworkNamespace::NetworkNamespace() {
  const Descriptor home = current_namespace();
  checked(unshare(CLONE_NEWNET), "make a network namespace");
  handle_ = current_namespace();
  checked(setns(home.get(), CLONE_NEWNET), "leave a network namespace");
}

bool NetworkNamespace::contains(const Descriptor& process) const {
  struct stat ours {};
  struct stat theirs {};
  return fstat(handle_.get(), &ours) == 0 && fstatat(process.get(), "ns/net", &theirs, 0) == 0 &&
         ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

NamespaceGuard::NamespaceGuard(const NetworkNamespace& place) : home_(current_namespace()) {
  checked(setns(place.descriptor(), CLONE_NEWNET), "enter a network namespace");
}

NamespaceGuard::~NamespaceGuard() { setns(home_.get(), CLONE_NEWNET); }

}  // namespace nagle::lab
