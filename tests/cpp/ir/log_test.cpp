#include <gtest/gtest.h>

#include "base/message.h"

namespace burnish::testing {
namespace {

TEST(Log, GoesToTheCallbackUntilItIsCleared) {
  std::string seen;
  set_log_callback([&](LogLevel, std::string_view message) { seen += message; });
  log_message(LogLevel::debug, "{} steps", 3);
  set_log_callback({});
  ::testing::internal::CaptureStderr();
  log_message(LogLevel::warning, "slow");
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "burnish: warning: slow\n");
  EXPECT_EQ(seen, "3 steps");
}

TEST(Log, ProgressIsOneLineForEachStageOffATerminal) {
  ::testing::internal::CaptureStderr();
  const ProgressCallback progress = progress_bar();
  for (const char* stage : {"compiling", "timing"})
    for (size_t done = 0; done <= 3; ++done) progress(stage, done, 3);
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "compiling...\ntiming...\n");
}

}  // namespace
}  // namespace burnish::testing
