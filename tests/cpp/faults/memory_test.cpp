#include <gtest/gtest.h>
#include <malloc.h>

#include "base/allowance.h"
#include "cpu/pages.h"
#include "faults/models.h"
#include "support/errors.h"

namespace burnish::testing {
namespace {

int64_t allocated_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

TEST(Memory, IsFlatOver100000Calls) {
  const int64_t before = allocated_bytes();
  const std::vector<char> probe(1 << 20);
  if (allocated_bytes() - before < std::ssize(probe)) GTEST_SKIP() << "the C library does not count this allocator";

  Network net;
  net.mark_output(net.softmax(net.matmul(net.input("x", {"batch", 8}), net.constant(random_tensor({8, 8}, 0)))), "y");
  const Context context(build(net, {.device = Device::cpu()}));
  const std::array inputs{random_tensor({1, 8}, 0), random_tensor({2, 8}, 0), random_tensor({3, 8}, 0)};
  const auto after = [&](int calls) {
    for (int call = 0; call < calls; ++call) context.run({inputs[call % inputs.size()]});
    return allocated_bytes();
  };
  const int64_t warm = after(1000);
  EXPECT_LT(after(100'000) - warm, 100'000) << "less than a byte for each call";
}

TEST(Memory, ThatPlanningWouldTouchCountsAgainstAnAllowance) {
  Network net;
  net.mark_output(net.pool(net.input("x", {1, 1, 2, 1 << 22}), nn::Pooling::max, 2, {.stride = 1}), "y");
  const auto with_68_mib = [](const std::function<void()>& work) {
    const Allowance allowance(0);
    Allowance::spend(700 << 20);
    work();
  };
  EXPECT_ERROR(with_68_mib([&] { build(net, {.device = Device::cpu()}); }), "past the limit of 768 MiB");
  EXPECT_ERROR(with_68_mib([] { cpu::ArenaPool().reserve(100 << 20); }), "past the limit of 768 MiB");
}

}  // namespace
}  // namespace burnish::testing
