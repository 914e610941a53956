#include "support/op_cases.h"

#include "support/case_shorthand.h"

namespace burnish::testing {

std::vector<OpCase> op_cases() {
  std::vector<OpCase> cases;
  shorthand::add_product_cases(cases);
  shorthand::add_reduction_cases(cases);
  shorthand::add_line_cases(cases);
  shorthand::add_elementwise_cases(cases);
  shorthand::add_movement_cases(cases);
  shorthand::add_sampling_cases(cases);
  shorthand::add_transformer_cases(cases);
  shorthand::add_quantized_cases(cases);
  return cases;
}

}  // namespace burnish::testing
