#include "burnish/image.h"

#include "base/allowance.h"
#include "support/harness.h"

/// The allowance turns away images that are within the limit but slow to decode.
void burnish::fuzz::test(std::string_view input) {
  const Allowance allowance(0);
  decode_image(input);
}
