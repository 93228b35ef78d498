#include "status/screen.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include <cmath>

#include "support/environment.hpp"
#include "support/failure.hpp"

namespace nagle::status {
namespace {

// The alternate screen, with no cursor and no wrapping, and back.
constexpr std::string_view kEnter = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr std::string_view kLeave = "\x1b[?7h\x1b[?25h\x1b[?1049l";

/// A terminal that has hung up cannot be written to, and its SIGHUP follows.
void put(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

}  // namespace

bool Screen::is_available() {
  return isatty(STDOUT_FILENO) != 0 && !variable("TERM").empty() && variable("TERM") != "dumb";
}

bool Screen::has_unicode() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string_view locale = variable(name);
    if (!locale.empty())
      return locale.find("UTF-8") != locale.npos || locale.find("utf8") != locale.npos ||
             locale.find("utf-8") != locale.npos;
  }
  return false;
}

Screen::Screen() {
  sigset_t held;
  sigemptyset(&held);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH, SIGCONT}) sigaddset(&held, signal);
  signals_ = Descriptor(checked(signalfd(-1, &held, SFD_CLOEXEC), "wait for signals"));
  sigprocmask(SIG_BLOCK, &held, &former_mask_);
  take();
}

Screen::~Screen() {
  give_back();
  sigprocmask(SIG_SETMASK, &former_mask_, nullptr);
}

void Screen::take() {
  // In the background, as under `timeout`, touching the keyboard would stop this process.
  if (termios modes{}; tcgetpgrp(STDIN_FILENO) == getpgrp() && tcgetattr(STDIN_FILENO, &modes) == 0) {
    former_modes_ = modes;
    modes.c_lflag &= ~static_cast<tcflag_t>(ECHO | ICANON);
    modes.c_cc[VMIN] = 1;
    modes.c_cc[VTIME] = 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  }
  put(kEnter);
}

void Screen::give_back() {
  put(kLeave);
  if (const auto modes = std::exchange(former_modes_, std::nullopt)) tcsetattr(STDIN_FILENO, TCSANOW, &*modes);
}

Canvas Screen::canvas() {
  winsize size{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  return {size.ws_col > 0 ? size.ws_col : 80U, size.ws_row > 0 ? size.ws_row : 24U, has_unicode()};
}

void Screen::show(const std::vector<std::string>& lines) {
  // Each line is erased just before it is written, in one write for all, so nothing flickers.
  std::string text;
  const std::size_t height = canvas().lines;
  for (std::size_t at = 0; at < height; ++at) {
    text += fmt::format("\x1b[{};1H\x1b[K{}", at + 1, at < lines.size() ? lines[at] : "");
  }
  put(text);
}

Screen::Event Screen::wait(Seconds time) {
  std::array<pollfd, 2> sources{{{signals_.get(), POLLIN, 0}, {former_modes_ ? STDIN_FILENO : -1, POLLIN, 0}}};
  poll(sources.data(), sources.size(), std::max(0, static_cast<int>(std::ceil(time.count() * 1e3))));
  if (signalfd_siginfo info{}; sources[0].revents != 0 && read(signals_.get(), &info, sizeof info) > 0) {
    const auto signal = static_cast<int>(info.ssi_signo);
    if (signal == SIGWINCH) return Event::redraw;
    if (signal != SIGTSTP && signal != SIGCONT) throw Interrupted{signal};
    // After SIGCONT it may be in the foreground for the first time.
    give_back();
    if (signal == SIGTSTP) std::raise(SIGSTOP);
    take();
    return Event::redraw;
  }
  if (sources[1].revents == 0) return Event::none;
  char key = 0;
  return read(STDIN_FILENO, &key, 1) <= 0 || key == 'q' || key == 'Q' ? Event::quit : Event::none;
}

}  // namespace nagle::status
