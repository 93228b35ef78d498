#include "support/output_tail.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "support/failure.hpp"

namespace nagle {
namespace {

constexpr off_t kTailBytes = off_t{1024} * 1024;

off_t start_of_tail(int file) {
  struct stat status {};
  checked(fstat(file, &status), "read a program's output");
  return std::max<off_t>(status.st_size - kTailBytes, 0);
}

}  // namespace

void OutputTail::trim() const {
  // A hole frees the memory, and leaves alone the offset at which the child writes.
  if (const off_t start = start_of_tail(file_.get()); start > 0) {
    fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, start);
  }
}

std::string OutputTail::text() const {
  std::string text(kTailBytes, '\0');
  const ssize_t count = pread(file_.get(), text.data(), text.size(), start_of_tail(file_.get()));
  return text.substr(0, static_cast<std::size_t>(checked(count, "read a program's output")));
}

}  // namespace nagle
