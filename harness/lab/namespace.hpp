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

/// While it lasts, the calling thread is in that namespace, as are the sockets and processes that it makes.
class Visit {
 public:
  explicit Visit(const NetworkNamespace& place);
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit();

 private:
  Descriptor home_;
};

}  // namespace nagle::lab
