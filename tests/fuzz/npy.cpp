#include "npy/npy.h"

#include "support/harness.h"

void burnish::fuzz::test(std::string_view input) { npy::decode(input).to(DType::f64); }
