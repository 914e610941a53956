// Expr::evaluate, which is also the CPU's fused elementwise kernel. It takes the output a block at a time, in memory
// order, and runs one loop for each term, so that values between terms never leave the cache.
#include <algorithm>
#include <memory>
#include <optional>

#include "base/convert.h"
#include "base/indexing.h"
#include "base/message.h"
#include "base/parallel.h"
#include "base/walk.h"
#include "ir/expr.h"
#include "ir/expr_loops.h"

namespace burnish::ir {
namespace {

constexpr int64_t kBlock = 512;

struct Step {
  Term term;
  /// The type that the term is computed in.
  DType dtype;
  int arity;
  std::optional<Walk> input;
  /// The same in every block, as a literal or a short bias is, and so computed once.
  bool is_uniform;
};

const Tensor& input_for(const Term& term, std::span<const Tensor> inputs) {
  if (term.integer >= inputs.size())
    fail("an expression reads input {}, but there are only {}", term.integer, inputs.size());
  return inputs[term.integer];
}

void require_type(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() != dtype && !(is_float(tensor.dtype()) && is_float(dtype)))
    fail("an expression needs a tensor of {}, but got {}", to_string(dtype), to_string(tensor.dtype()));
}

/// One thread's block of values for each step.
class Registers {
 public:
  Registers(std::span<const Step> steps, int64_t block)
      : steps_(steps),
        lines_per_step_(round_up(block, kLanes) * sizeof(double) / sizeof(Line)),
        lines_(new Line[(steps.size() + 1) * lines_per_step_]),
        values_(steps.size()) {
    for (size_t i = 0; i < steps_.size(); ++i)
      if (steps_[i].is_uniform) compute(i, 0, block, nullptr);
  }

  void evaluate(int64_t start, int64_t count, const Walk& output) {
    const size_t last = steps_.size() - 1;
    const DType dtype = steps_[last].dtype;
    void* in_place = count % kLanes == 0 && steps_[last].arity > 0 ? output.address(start, count, dtype) : nullptr;
    for (size_t i = 0; i <= last; ++i)
      if (!steps_[i].is_uniform) compute(i, start, count, i == last ? in_place : nullptr);
    if (values_[last] != in_place) output.write(start, count, {values_[last], dtype});
  }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };

  void* buffer(size_t index) const { return &lines_[index * lines_per_step_]; }

  /// Leaves `count` values in `values_[index]`, and defined ones after them up to a multiple of `kLanes`. They go to
  /// `place` if there is one, unless they are an input that can be read where it lies.
  void compute(size_t index, int64_t start, int64_t count, void* place) {
    const Step& step = steps_[index];
    const int64_t padded = round_up(count, kLanes);
    const Row result{place ? place : buffer(index), step.dtype};
    const auto& [a, b, c] = step.term.args;
    values_[index] = result.data;
    if (step.term.fn > Fn::cast) {
      const DType dtype = steps_[step.term.args[step.arity - 1]].dtype;
      apply_function(step.term.fn, dtype, {values_[a], values_[b], values_[c]}, result.data, padded);
    } else if (step.term.fn == Fn::quantize && !is_float(step.dtype)) {
      quantize_integers(steps_[a].dtype, values_[a], step.dtype, result.data, padded);
    } else if (step.term.fn == Fn::cast || step.term.fn == Fn::quantize) {
      // Passing through the term's own type is what rounds.
      const Row rounded{buffer(steps_.size()), step.term.dtype};
      convert({values_[a], steps_[a].dtype}, rounded, padded);
      convert(rounded, result, padded);
    } else if (step.term.fn == Fn::literal) {
      Term term = step.term;
      convert(is_float(term.dtype) ? Row{&term.real, DType::f64, 0} : Row{&term.integer, DType::i64, 0}, result,
              padded);
    } else if (void* address = count == padded ? step.input->address(start, count, step.dtype) : nullptr) {
      values_[index] = address;
    } else {
      step.input->read(start, count, result);
      convert({result.data, step.dtype, 0}, result.from(count), padded - count);
    }
  }

  std::span<const Step> steps_;
  size_t lines_per_step_;
  std::unique_ptr<Line[]> lines_;
  std::vector<void*> values_;
};

}  // namespace

void Expr::evaluate(std::span<const Tensor> inputs, const Tensor& output, bool wide) const {
  if (empty()) fail("an empty expression has no value");
  require_type(output, dtype());
  const int64_t count = output.count();
  if (count == 0) return;

  const Sizes order = memory_order(output.strides());
  const Walk target(output, output.shape(), order);
  std::vector<Step> steps;
  steps.reserve(terms_.size());
  for (const Term& term : terms_) {
    const DType float_type = wide || term.dtype == DType::f64 ? DType::f64 : DType::f32;
    Step step{term, is_float(term.dtype) ? float_type : term.dtype, arity(term.fn), std::nullopt, true};
    if (term.fn == Fn::input) {
      const Tensor& input = input_for(term, inputs);
      require_type(input, term.dtype);
      step.is_uniform = step.input.emplace(input, output.shape(), order).repeats_every(kBlock);
    }
    for (int i = 0; i < step.arity; ++i) step.is_uniform &= steps[term.args[i]].is_uniform;
    steps.push_back(std::move(step));
  }

  const int64_t block = std::min(kBlock, count);
  parallel_ranges(ceil_div(count, block), block * std::ssize(steps), [&](int64_t begin, int64_t end) {
    Registers registers(steps, block);
    for (int64_t start = begin * block; start < end * block; start += block)
      registers.evaluate(start, std::min(block, count - start), target);
  });
}

}  // namespace burnish::ir
