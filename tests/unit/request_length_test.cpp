#include "auto/request_length.hpp"

#include <gtest/gtest.h>

#include <initializer_list>

namespace nagle::adaptive {
namespace {

/// After requests of these lengths, and `writes` of the next.
void replay(RequestLength& request, std::initializer_list<int> lengths, int writes) {
  request.reset();
  for (const int length : lengths) {
    for (int done = 0; done < length; ++done) request.wrote();
    request.ended();
  }
  for (int done = 0; done < writes; ++done) request.wrote();
}

TEST(RequestLength, ForeseesTheEndOfARegularRequest) {
  RequestLength request;
  replay(request, {3, 3, 3}, 2);
  EXPECT_FALSE(request.may_be_over());
  request.wrote();
  EXPECT_TRUE(request.may_be_over());
}

TEST(RequestLength, StillDoesAfterTwoWereTakenForOneOrOneForTwo) {
  RequestLength request;
  replay(request, {3, 3, 3, 6}, 3);
  EXPECT_TRUE(request.may_be_over());
  replay(request, {3, 3, 3, 1, 2, 3}, 3);
  EXPECT_TRUE(request.may_be_over());
}

TEST(RequestLength, ForeseesNothingWhereLengthsKeepChanging) {
  RequestLength request;
  replay(request, {3, 9, 1, 7, 2, 5}, 8);
  EXPECT_FALSE(request.may_be_over());
}

}  // namespace
}  // namespace nagle::adaptive
