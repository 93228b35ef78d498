#include "lab/recording.hpp"

#include <fmt/format.h>

#include <charconv>

#include "support/descriptor.hpp"
#include "support/failure.hpp"
#include "sys/text.hpp"

namespace nagle::lab {

std::shared_ptr<const Recording> read_recording(const std::string& path) {
  const auto refuse = [&path](std::string_view problem) {
    throw WrongCall(fmt::format("--link: the trace {} {}", Message::of(Quoted{path}).view(), problem));
  };
  const std::string text = read_file(path);
  Recording moments;
  std::string_view rest = begins_with(text, "\xef\xbb\xbf") ? skip(text, 3) : text;
  for (std::size_t number = 1; !rest.empty(); ++number) {
    const std::string_view line = trim(take_until(rest, "\n"));
    if (line.empty()) continue;
    std::uint32_t count = 0;
    const auto [end, error] = std::from_chars(line.begin(), line.end(), count);
    if (error != std::errc{} || end != line.end())
      refuse(fmt::format("has no whole number of milliseconds in line {}; it must be in mahimahi's format", number));
    const std::chrono::milliseconds moment{count};
    if (!moments.empty() && moment < moments.back()) refuse(fmt::format("goes back in time in line {}", number));
    moments.push_back(moment);
  }
  if (moments.empty() || moments.back().count() == 0) refuse("must last for a millisecond at least");
  return std::make_shared<const Recording>(std::move(moments));
}

void Replay::next_line() {
  used_ = 0;
  if (++line_ < recording_->size()) return;
  line_ = 0;
  lap_start_ += recording_->back();
}

Time Replay::cross(Time time, std::size_t bytes) {
  constexpr std::size_t kBytesPerLine = 1500;
  if (lap_start_ == Time{}) lap_start_ = time;
  while (moment() < time) next_line();
  while (bytes > kBytesPerLine - used_) {
    bytes -= kBytesPerLine - used_;
    next_line();
  }
  used_ += bytes;
  return moment();
}

}  // namespace nagle::lab
