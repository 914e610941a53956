#include "base/allowance.h"

#include <omp.h>

#include <algorithm>
#include <cstdlib>

#include "base/message.h"

namespace burnish {
namespace {

constexpr double kMebibyte = 1 << 20;
/// Unpacking 2-bit weights takes the most for each stored byte: four values, each through a dozen steps.
constexpr double kLeastMebibytes = 768, kForEachStoredByte = 4096;
constexpr const char* kVariable = "BURNISH_ALLOWANCE_MIB";

thread_local Allowance* current = nullptr;

double limit_for(size_t stored_bytes) {
  const char* text = std::getenv(kVariable);
  if (!text || !*text)
    return std::max(kLeastMebibytes * kMebibyte, kForEachStoredByte * static_cast<double>(stored_bytes));
  char* end = nullptr;
  const double mebibytes = std::strtod(text, &end);
  if (*end || !(mebibytes > 0)) fail("{} must be a number above 0, not '{}'", kVariable, text);
  return mebibytes * kMebibyte;
}

}  // namespace

Allowance::Allowance(size_t stored_bytes)
    : outer_(current), stored_bytes_(stored_bytes), limit_(limit_for(stored_bytes)) {
  current = this;
}

Allowance::~Allowance() { current = outer_; }

void Allowance::spend(double bytes) {
  // Nothing may be thrown in a parallel region.
  if (!current || omp_get_level() > 0) return;
  current->spent_ += bytes;
  if (!is_exceeded()) return;
  fail(
      "the model's constants, nodes and folding come to {:.0f} MiB, past the limit of {:.0f} MiB for a model of {} "
      "bytes; if it is not damaged, raise the limit with {}",
      current->spent_ / kMebibyte, current->limit_ / kMebibyte, current->stored_bytes_, kVariable);
}

bool Allowance::affords(double bytes) { return !current || current->spent_ + bytes <= current->limit_ / 2; }

bool Allowance::is_exceeded() { return current && current->spent_ > current->limit_; }

}  // namespace burnish
