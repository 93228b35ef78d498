#include "support/descriptor.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <array>
#include <vector>

#include "support/failure.hpp"

namespace nagle {

Pipe::Pipe() {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  reader = Descriptor(ends[0]);
  writer = Descriptor(ends[1]);
}

Descriptor memory_file() { return Descriptor(checked(memfd_create("nagle", MFD_CLOEXEC), "make a file in memory")); }

Descriptor null_device() { return Descriptor(checked(open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null")); }

std::string read_all(int fd) {
  std::string bytes;
  std::vector<char> block(65536);  // `ulimit -s` may allow no more than that in all
  for (;;) {
    // pread leaves alone the offset that a running child shares.
    ssize_t count = pread(fd, block.data(), block.size(), static_cast<off_t>(bytes.size()));
    if (count < 0 && errno == ESPIPE) count = read(fd, block.data(), block.size());
    if (count == 0) return bytes;
    if (count < 0 && errno == EINTR) continue;
    bytes.append(block.data(), static_cast<std::size_t>(checked(count, "read")));
  }
}

void write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    bytes.remove_prefix(static_cast<std::size_t>(checked(count, "write")));
  }
}

std::string read_file(const std::string& path) {
  const std::string what = "read " + path;
  return read_all(Descriptor(checked(open(path.c_str(), O_RDONLY | O_CLOEXEC), what)).get());
}

void write_file(const std::string& path, std::string_view bytes) {
  if (path == "-") {
    std::fflush(stdout);
    return write_all(STDOUT_FILENO, bytes);
  }
  const std::string what = "write " + path;
  write_all(Descriptor(checked(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666), what)).get(), bytes);
}

}  // namespace nagle
