#include "session.hpp"

#include <fmt/format.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <sstream>

#include "launch/preload.hpp"
#include "support/failure.hpp"
#include "support/stream.hpp"
#include "sys/kernel.hpp"
#include "sys/text.hpp"

namespace nagle::test {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kPatience = 20s;

bool becomes_readable(int fd, std::chrono::milliseconds patience) {
  pollfd entry{fd, POLLIN, 0};
  return poll(&entry, 1, static_cast<int>(patience.count())) == 1;
}

sockaddr_in loopback(int port) {
  return {AF_INET, htons(static_cast<std::uint16_t>(port)), {htonl(INADDR_LOOPBACK)}, {}};
}

template <class Address>
Descriptor listen_on(int family, const Address& address, int receive_buffer) {
  Descriptor socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  kernel::set_option(socket.get(), SOL_SOCKET, SO_OOBINLINE, 1);
  if (receive_buffer != 0) kernel::set_option(socket.get(), SOL_SOCKET, SO_RCVBUF, receive_buffer);
  const bool bound = bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  return bound && listen(socket.get(), 1024) == 0 ? std::move(socket) : Descriptor{};
}

}  // namespace

std::string target_path(const std::string& relative) {
  const std::string_view target = variable("NAGLE_TEST_TARGET");
  return target.empty() ? build_path(relative) : fmt::format("{}/{}", target, relative);
}

std::string name_for(const std::string& text) {
  std::string name;
  for (const char letter : trim(text)) name += isalnum(letter) != 0 ? letter : '_';
  for (const std::string_view noise : {"_coalesce_delay_60s", "coalesce_"}) {
    if (const std::size_t at = name.find(noise); at != std::string::npos) name.erase(at, noise.size());
  }
  return name.empty() ? "default" : name;
}

bool Peer::read_some(std::chrono::milliseconds patience) {
  if (!becomes_readable(fd(), patience)) return false;
  std::array<char, 65536> part;
  const ssize_t count = read(fd(), part.data(), part.size());
  was_reset_ |= count < 0;
  if (count > 0) bytes_.append(part.data(), static_cast<std::size_t>(count));
  return count > 0;
}

bool Peer::receive(std::size_t total) {
  while (bytes_.size() < total && read_some(kPatience)) {
  }
  return bytes_.size() >= total;
}

std::size_t Peer::received_soon(std::chrono::milliseconds patience) {
  while (read_some(patience)) {
  }
  return bytes_.size();
}

std::size_t Peer::receive_all() { return received_soon(kPatience); }

testing::AssertionResult Peer::got_stream(std::size_t total) {
  receive_all();
  for (std::size_t offset = 0; offset < bytes_.size(); ++offset) {
    if (bytes_[offset] != stream_byte(offset)) return testing::AssertionFailure() << "wrong byte at " << offset;
  }
  if (bytes_.size() == total) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "got " << bytes_.size() << " bytes, not " << total;
}

void Peer::send(std::string_view bytes) const { ::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL); }

void Peer::reset() {
  kernel::set_option(fd(), SOL_SOCKET, SO_LINGER, linger{1, 0});
  close();
}

tcp_info Peer::info() const { return kernel::get_option<tcp_info>(fd(), IPPROTO_TCP, TCP_INFO).value_or(tcp_info{}); }

Listener::Listener(int receive_buffer) {
  for (int attempt = 0; attempt < 10 && !v6_; ++attempt) {
    sockaddr_in v4 = loopback(0);
    v4_ = listen_on(AF_INET, v4, receive_buffer);
    socklen_t length = sizeof v4;
    checked(getsockname(v4_.get(), reinterpret_cast<sockaddr*>(&v4), &length), "listen on loopback");
    port_ = ntohs(v4.sin_port);
    v6_ = listen_on(AF_INET6, sockaddr_in6{AF_INET6, v4.sin_port, 0, IN6ADDR_LOOPBACK_INIT, 0}, receive_buffer);
  }
}

Peer Listener::accept() const {
  std::array<pollfd, 2> entries{{{v4_.get(), POLLIN, 0}, {v6_.get(), POLLIN, 0}}};
  if (poll(entries.data(), entries.size(), static_cast<int>(kPatience.count())) < 1) throw Failure("nobody connected");
  return Peer(Descriptor(accept4(entries[entries[0].revents != 0 ? 0 : 1].fd, nullptr, nullptr, SOCK_CLOEXEC)));
}

Peer connect_to(int port) {
  Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address = loopback(port);
  checked(connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "connect");
  return Peer(std::move(socket));
}

Session::Session(const std::string& policy, const std::string& script, Launch launch)
    : listener_(launch.receive_buffer) {
  scratch_.write("script", expand(script));
  scratch_.write("nagle.conf", expand(launch.config));
  Command command{.arguments = {},
                  .environment = std::move(launch.environment),
                  .input = launch.input >= 0 ? launch.input : input_.reader.get(),
                  .output = launch.output >= 0 ? launch.output : output_.writer.get(),
                  .errors = launch.errors >= 0 ? launch.errors : errors_.get(),
                  .own_group = true};
  for (auto& [name, value] : command.environment) {
    if (value) value = expand(*value);
  }
  command.environment.merge(EnvironmentChanges{{"LD_PRELOAD", target_path("lib/libnagle.so")},
                                               {"NAGLE_POLICY", policy},
                                               {"NAGLE_CONFIG", scratch_.path("nagle.conf")}});
  command.environment.merge(environment_without_library());

  std::istringstream emulator{std::string(variable("NAGLE_TEST_EMULATOR"))};
  for (std::string word; emulator >> word;) command.arguments.push_back(word);
  if (!command.arguments.empty()) {
    // The emulator itself must not try to load a foreign library.
    const auto preload = std::exchange(command.environment["LD_PRELOAD"], std::nullopt);
    if (preload) command.environment["QEMU_SET_ENV"] = "LD_PRELOAD=" + *preload;
  }
  command.arguments.push_back(target_path("tests/host"));
  command.arguments.push_back('@' + scratch_.path("script"));
  child_.emplace(command);
  output_.writer.close();
}

std::string Session::expand(std::string text) const {
  for (const auto& [word, value] :
       {std::pair{"PORT", std::to_string(listener_.port())}, {"HERE", scratch_.path(".")}}) {
    for (std::size_t at = 0; (at = text.find(word, at)) != std::string::npos; at += value.size())
      text.replace(at, 4, value);
  }
  return text;
}

Peer& Session::peer() {
  if (!peer_) peer_.emplace(listener_.accept());
  return *peer_;
}

std::string Session::line() {
  std::string text;
  const int fd = output_.reader.get();
  for (char letter = 0; becomes_readable(fd, kPatience) && read(fd, &letter, 1) == 1 && letter != '\n';) text += letter;
  return text;
}

void Session::resume() { write_all(input_.writer.get(), "\n"); }

Descriptor Session::borrow_socket() {
  const Descriptor process(static_cast<int>(checked(syscall(SYS_pidfd_open, pid(), 0), "pidfd_open")));
  return Descriptor(
      static_cast<int>(checked(syscall(SYS_pidfd_getfd, process.get(), std::stoi(line()), 0), "pidfd_getfd")));
}

Result Session::finish() {
  std::string lines;
  for (std::string next; !(next = line()).empty();) lines += (lines.empty() ? "" : " ") + next;
  const std::optional<Exit> exit = child_->wait_for(kPatience);
  return {exit ? exit->status() : -1, lines, read_all(errors_.get())};
}

std::string said(const std::string& policy, const std::string& script, Launch launch) {
  const Result result = Session(policy, script, std::move(launch)).finish();
  return result.status == 0 && result.err.empty() ? result.out : testing::PrintToString(result);
}

testing::AssertionResult ended_saying(Session& session, const std::string& lines) {
  const Result result = session.finish();
  if (result.status == 0 && result.out == lines && result.err.empty()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "expected '" << lines << "', got " << result;
}

}  // namespace nagle::test
