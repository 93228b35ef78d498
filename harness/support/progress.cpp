#include "support/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "support/environment.hpp"
#include "support/format.hpp"

namespace nagle {

Progress::Progress() : on_terminal_(isatty(STDERR_FILENO) != 0 && variable("TERM") != "dumb") {}

void Progress::show(double done, std::string_view text) {
  if (!on_terminal_) return;
  winsize size{};
  const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  std::fputs(('\r' + progress_line(done, text, known ? size.ws_col : 80) + "\033[K").c_str(), stderr);
  visible_ = true;
}

void Progress::clear() {
  if (std::exchange(visible_, false)) std::fputs("\r\033[K", stderr);
}

std::string progress_line(double done, std::string_view text, std::size_t columns) {
  constexpr std::size_t kBar = 20;
  const auto filled = static_cast<std::size_t>(std::clamp(done, 0.0, 1.0) * kBar);
  const std::string bar = '[' + std::string(filled, '#') + std::string(kBar - filled, '-') + "] ";
  return shortened(bar + printable(text), columns - 1);
}

}  // namespace nagle
