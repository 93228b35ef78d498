// Square and cube roots, since the library has no libm.
#pragma once

namespace nagle {

/// By Newton's method, from above. 0 for a number that is not positive.
template <int Degree>
constexpr double root(double number) {
  static_assert(Degree == 2 || Degree == 3);
  if (!(number > 0)) return 0;
  for (double guess = number > 1 ? number : 1;;) {
    const double next = ((Degree - 1) * guess + number / (Degree == 2 ? guess : guess * guess)) / Degree;
    if (!(next < 0.999 * guess)) return next;
    guess = next;
  }
}

}  // namespace nagle
