#pragma once

#include <unistd.h>

#include <string>
#include <string_view>
#include <utility>

namespace nagle {

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() { close(); }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void close() {
    if (fd_ >= 0) ::close(std::exchange(fd_, -1));
  }

 private:
  int fd_ = -1;
};

/// Both ends are closed on exec.
struct Pipe {
  Pipe();
  Descriptor reader;
  Descriptor writer;
};

/// A nameless file in memory, closed on exec: somewhere for a child's output to go without blocking it.
Descriptor memory_file();

/// /dev/null, for reading and writing, closed on exec.
Descriptor null_device();

/// From the start if `fd` is a file, else from where it stands.
std::string read_all(int fd);
void write_all(int fd, std::string_view bytes);

std::string read_file(const std::string& path);
/// "-" is stdout.
void write_file(const std::string& path, std::string_view bytes);

}  // namespace nagle
