#include "ir/ops/normalize.h"

#include <cmath>
#include <numeric>

#include "base/message.h"
#include "base/parallel.h"
#include "ir/ops/checks.h"
#include "ir/ops/reference.h"

namespace burnish::ir {

std::vector<Attribute> Normalize::attributes() {
  return {{"axes", &axes}, {"epsilon", &epsilon}, {"centred", &centred}, {"epilogue", &epilogue}};
}

std::vector<TensorType> Normalize::infer(std::span<const TensorType> inputs) const {
  if (inputs.empty() || epilogue.empty()) require_input_count(inputs, 1);
  const TensorType& x = inputs[0];
  require_float(x);
  if (axes < 1 || axes > x.rank()) fail("cannot normalise over the last {} axes of {}", axes, shape_text(x.shape));
  if (epilogue.empty()) return {x};
  require_epilogue(epilogue, inputs);
  return {{epilogue.dtype(), x.shape}};
}

void Normalize::evaluate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  if (inputs[0].count() == 0) return;
  const Tensor rows = inputs[0].to(DType::f64), results(DType::f64, rows.shape());
  const int64_t count = count_after(rows, rows.rank() - axes);
  parallel_ranges(rows.count() / count, count, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const double* x = rows.data<double>() + row * count;
      double* y = results.data<double>() + row * count;
      const double mean = centred ? std::accumulate(x, x + count, 0.0) / static_cast<double>(count) : 0;
      double squares = 0;
      for (int64_t i = 0; i < count; ++i) squares += (x[i] - mean) * (x[i] - mean);
      const double deviation = std::sqrt(squares / static_cast<double>(count) + epsilon);
      for (int64_t i = 0; i < count; ++i) y[i] = (x[i] - mean) / deviation;
    }
  });
  if (epilogue.empty()) return outputs[0].copy_from(results);
  std::vector<Tensor> operands(inputs.begin(), inputs.end());
  operands[0] = results;
  epilogue.evaluate(operands, outputs[0], /*wide=*/true);
}

}  // namespace burnish::ir
