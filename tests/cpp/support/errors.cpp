#include "support/errors.h"

#include "burnish/error.h"

namespace burnish::testing {

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

::testing::AssertionResult has(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
}

::testing::AssertionResult has_all(std::string_view text, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts)
    if (::testing::AssertionResult result = has(text, part); !result) return result;
  return ::testing::AssertionSuccess();
}

}  // namespace burnish::testing
