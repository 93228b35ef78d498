// Five ways of uploading, for the tests and the benchmark of `auto` on paths. It prints the Mbit/s that the far end saw
// of the job, and meanwhile of the neighbour.
//
// usage: uploads serve                          at the far end, in the same directory
//        uploads JOB SECONDS [FILE_BYTES]
//
//   long         one connection that never pauses
//   neighbour    the same, counted apart
//   files        one file after another on one connection, each awaiting its receipt
//   connections  the same, with a new connection for each file
//   bursts       files with 1.5 s between them, which does not count as time
//   four         four long ones at once
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Counters = std::array<std::atomic<std::uint64_t>, 2>;

constexpr std::size_t kBlock = 65536;
constexpr std::uint64_t kEndless = 1ULL << 50;

struct Header {
  std::uint64_t size;  ///< of the file, with this header
  std::size_t counter;
};

void require(bool holds, const char* what) {
  if (holds) return;
  std::perror(what);
  _exit(1);
}

std::size_t at_most(std::size_t room, std::uint64_t bytes) {
  return static_cast<std::size_t>(std::min<std::uint64_t>(room, bytes));
}

/// The bytes that have arrived, in a file that both ends map.
Counters& received() {
  static Counters* const counters = [] {
    const int fd = open("received", O_RDWR | O_CREAT, 0600);
    require(fd >= 0 && ftruncate(fd, sizeof(Counters)) == 0, "received");
    return static_cast<Counters*>(mmap(nullptr, sizeof(Counters), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
  }();
  return *counters;
}

int far_socket(int (*bind_or_connect)(int, const sockaddr*, socklen_t)) {
  const sockaddr_in address{AF_INET, htons(9000), {inet_addr("198.18.0.2")}, {}};
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  require(bind_or_connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0, "lab:9000");
  return fd;
}

void receive_files(int fd) {
  std::vector<char> block(4 * kBlock);
  for (Header header{}; recv(fd, &header, sizeof header, MSG_WAITALL) == sizeof header;) {
    for (std::uint64_t left = header.size - sizeof header; left > 0;) {
      const ssize_t count = recv(fd, block.data(), at_most(block.size(), left), MSG_TRUNC);
      if (count <= 0) return;
      received().at(header.counter) += static_cast<std::uint64_t>(count);
      left -= static_cast<std::uint64_t>(count);
    }
    send(fd, ".", 1, MSG_NOSIGNAL);
  }
}

[[noreturn]] void serve() {
  const int listener = far_socket(bind);
  listen(listener, 64);
  for (;;) {
    std::thread([fd = accept(listener, nullptr, nullptr)] {
      receive_files(fd);
      close(fd);
    }).detach();
  }
}

void send_file(int fd, Header header) {
  std::array<char, kBlock> block{};
  std::memcpy(block.data(), &header, sizeof header);
  for (std::uint64_t left = header.size; left > 0;) {
    const ssize_t count = write(fd, block.data(), at_most(block.size(), left));
    require(count > 0, "write");
    left -= static_cast<std::uint64_t>(count);
  }
  require(read(fd, block.data(), 1) == 1, "receipt");
}

/// Hundredths of a second for which the job has paused.
std::atomic<int> paused{0};

[[noreturn]] void upload(const std::string& job, Header header) {
  for (int fd = far_socket(connect);;) {
    send_file(fd, header);
    if (job == "connections") {
      close(fd);
      fd = far_socket(connect);
    }
    const Clock::time_point start = Clock::now();
    for (int step = 1; job == "bursts" && step <= 150; ++step, ++paused)
      std::this_thread::sleep_until(start + step * std::chrono::milliseconds{10});
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const std::string& job = words.at(0);
  if (job == "serve") serve();
  const Seconds length{std::stod(words.at(1))};
  const bool is_endless = job == "long" || job == "neighbour" || job == "four";
  const Header header{is_endless ? kEndless : std::stoull(words.at(2)), job == "neighbour" ? 1U : 0U};
  const std::uint64_t before = received().at(header.counter);
  const std::uint64_t neighbour_before = received()[1];
  for (int count = job == "four" ? 4 : 1; count > 0; --count) std::thread(upload, job, header).detach();
  std::this_thread::sleep_for(length);
  const auto megabits = [](std::uint64_t bytes) { return static_cast<double>(bytes) * 8e-6; };
  std::printf("%.4f %.4f\n", megabits(received().at(header.counter) - before) / (length.count() - paused / 100.0),
              megabits(received()[1] - neighbour_before) / length.count());
  std::fflush(stdout);
  _exit(0);
}
