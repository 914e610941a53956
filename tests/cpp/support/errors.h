#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

namespace burnish::testing {

/// The message of the Error that `action` throws, or an empty one.
std::string error_of(const std::function<void()>& action);

::testing::AssertionResult has(std::string_view text, std::string_view part);
::testing::AssertionResult has_all(std::string_view text, std::initializer_list<std::string_view> parts);

}  // namespace burnish::testing

/// Expects an Error whose message holds each of the further arguments.
#define EXPECT_ERROR(statement, ...) \
  EXPECT_TRUE(burnish::testing::has_all(burnish::testing::error_of([&] { statement; }), {__VA_ARGS__}))
