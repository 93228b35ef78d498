#pragma once

namespace nagle {

template <class Signature>
class FunctionRef;

/// A reference to a function object, which must outlive it. Unlike std::function it never allocates.
template <class Result, class... Parameters>
class FunctionRef<Result(Parameters...)> {
 public:
  template <class Function>
  FunctionRef(const Function& function)
      : function_(&function), invoke_([](const void* own, Parameters... arguments) -> Result {
          return (*static_cast<const Function*>(own))(arguments...);
        }) {}

  Result operator()(Parameters... arguments) const { return invoke_(function_, arguments...); }

 private:
  const void* function_;
  Result (*invoke_)(const void*, Parameters...);
};

}  // namespace nagle
