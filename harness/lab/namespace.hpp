#pragma once

#include <sys/types.h>

#include "support/descriptor.hpp"

namespace nagle::lab {

/// A network namespace that this process made. It lasts while anything refers to it.
class NetworkNamespace {
 public:
  /// Makes a new one. The calling thread stays where it is.
  NetworkNamespace();

  [[nodiscard]] int descriptor() const { return handle_.get(); }
  /// `process` is an open directory /proc/PID.
  [[nodiscard]] bool contains(const Descriptor& process) const;

 private:
  Descriptor handle_;
};

/// Moves the calling thread into a namespace for a scope. The sockets and processes that it makes there stay there.
class NamespaceGuard {
 public:
  explicit NamespaceGuard(const NetworkNamespace& place);
  NamespaceGuard(const NamespaceGuard&) = delete;
  NamespaceGuard& operator=(const NamespaceGuard&) = delete;
  ~NamespaceGuard();

 private:
  Descriptor home_;
};

}  // namespace nagle::lab
