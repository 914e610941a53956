// The work that tactics are asked to do, with layouts already chosen.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "cuda/gpu_spec.h"
#include "cuda/operand.h"
#include "ir/expr.h"
#include "ir/ops/attention.h"
#include "ir/ops/pool.h"

namespace burnish::cuda {

/// How a window slides along one axis.
struct WindowAxis {
  int64_t in = 1, out = 1, size = 1, stride = 1, dilation = 1, before = 0, after = 0;
  /// Whether `in`, `out` and the padding change with the shapes of a call.
  bool varies = false;

  /// The input span of `outputs` neighbouring outputs.
  int64_t span(int64_t outputs) const { return (outputs - 1) * stride + (size - 1) * dilation + 1; }
  bool is_identity() const { return size == 1 && stride == 1 && before == 0 && in == out; }
  /// A window of one over its output.
  WindowAxis over_output() const { return {.in = out, .out = out, .varies = varies}; }
  bool operator==(const WindowAxis&) const = default;
};

/// Depth, height and width. A tensor with fewer spatial axes has trivial leading ones.
struct Window {
  WindowAxis d, h, w;

  int64_t taps() const { return d.size * h.size * w.size; }
  int64_t out_pixels() const { return d.out * h.out * w.out; }
  bool is_planar() const { return d == WindowAxis{}; }
  bool is_pointwise() const { return d.is_identity() && h.is_identity() && w.is_identity(); }
  /// The device type that describes it, with `varying` giving the text of each size that varies.
  std::string text(const std::function<std::string(int64_t)>& varying = [](int64_t) { return "?"; }) const;
};

/// The `count` inputs of `expr`, as expressions of their own types, moved `shift` places on.
std::vector<ir::Expr> shifted_inputs(const ir::Expr& expr, size_t count, int shift);

/// What becomes of each sum: `expr` of the sum (input 0) and `operands` (inputs 1 on), stored in `y`.
struct Epilogue {
  /// Never empty.
  ir::Expr expr;
  /// Broadcast to the shape of the sums.
  std::vector<Operand> operands;
  Operand y;

  /// For `expr` of `inputs`, which broadcast to `y`. It ignores its sum.
  static Epilogue without_sum(const ir::Expr& expr, std::span<const Operand> inputs, const Operand& y);

  /// Each of its inputs as an expression, moved `shift` places on.
  std::vector<ir::Expr> inputs(int shift) const { return shifted_inputs(expr, operands.size() + 1, shift); }
  /// Whether every operand is a constant that depends on the last axis alone.
  bool is_by_filter() const;
  std::string text() const;
};

/// One convolution's share of a sum. Tensors here list their channels last, whatever their strides.
struct ConvInput {
  /// [N, spatial..., C].
  Operand x;
  /// [K, window..., C / groups]. Tactics get it through `filter_matrix` and its kin.
  Operand w;
  Window window;
  /// Whether the weights are constant, ungrouped and 2:4 sparse along their channels.
  bool is_sparse = false;

  int64_t channels() const { return x.shape.back(); }
  /// The channels in 16 bytes.
  int64_t piece() const { return vector_width(w.dtype); }
};

/// A convolution, or a product with one matrix of weights, which is a convolution with no spatial axes. The output is
/// [N, spatial..., K].
struct ConvProblem {
  ConvInput main;
  /// A second convolution whose result is added to the sums: a projection shortcut.
  std::optional<ConvInput> joined;
  int64_t groups = 1;
  Epilogue epilogue;
  /// A max pool of the epilogue's results, which is then what `epilogue.y` holds.
  std::optional<Window> pool;
  /// The f32 weights have been rounded to TF32, and the inputs may be.
  bool tf32 = false;
  /// The type that the weights are to be multiplied in. Those that are not constant may not have it yet.
  DType factor = DType::f32;

  /// The pool, or a window of one over the convolution's output.
  Window pool_or_none() const {
    return pool.value_or(Window{{}, main.window.h.over_output(), main.window.w.over_output()});
  }
  int64_t filters() const { return main.w.shape.front(); }
  /// Output pixels of all images, before any pool.
  int64_t rows() const { return images() * main.window.out_pixels(); }
  int64_t images() const;
  /// Products in each sum.
  int64_t depth() const;
  /// The least traffic that it takes.
  int64_t bytes() const;
  /// Whether each channel has one constant, two-dimensional filter of its own, of moderate size.
  bool is_depthwise() const;
  /// Whether the channels and filters are the same at every shape, as all kernels but the plain one need.
  bool has_fixed_filters() const;
  /// Whether they multiply its types, with inputs in whole vectors in our own memory.
  bool suits_tensor_cores(const GpuSpec& gpu) const;
  std::string text() const;
};

/// A plain pointwise convolution in a 16-bit float, whose result only a depthwise one reads.
struct ExpandedProblem {
  ConvProblem expand, depthwise;
};

/// A product, and a pointwise one of its result.
struct ChainProblem {
  ConvProblem first, second;
  /// Whether anything else reads that result.
  bool keeps_first = false;

  /// Whether both are pointwise, for tensor cores, by constant weights of one type, and the second reads the first's
  /// result as it is and as nothing but its input.
  bool is_plain(const GpuSpec& gpu) const;
  int64_t bytes() const { return first.bytes() + second.bytes() - (keeps_first ? 1 : 2) * first.epilogue.y.bytes(); }
};

/// A product, and the elementwise expression that makes its input.
struct PrologueProblem {
  ConvProblem product;
  Epilogue prologue;
  /// Whether anything else reads that input.
  bool keeps_input = false;

  int64_t bytes() const;
};

/// a [batch..., M, K] and b [batch..., N, K], already broadcast, give [batch..., M, N].
struct MatMulProblem {
  Operand a, b;
  Epilogue epilogue;
};

/// The mask is broadcast to the scores.
struct AttentionProblem {
  ir::Attention op;
  Operand q, k, v;
  std::optional<Operand> mask;
  Operand y;
};

/// A product, and the attention that alone reads its result, as queries, keys and values.
struct AttendingProblem {
  ConvProblem product;
  AttentionProblem attention;

  int64_t bytes() const { return product.bytes() - product.epilogue.y.bytes() + attention.y.bytes(); }
};

/// The mean and inverse deviation of each `length` rows and `group` columns of `x`, as matrices with all its columns.
struct StatisticsProblem {
  Operand x, mean, scale;
  int64_t length = 1, group = 1;
  bool length_varies = false;
  double epsilon = 0;
  bool centred = true;
};

struct PoolProblem {
  ir::PoolKind kind = ir::PoolKind::max;
  /// [N, spatial..., C].
  Operand x, y;
  Window window;
  bool count_padding = false;
  /// Only the window's input and output sizes count.
  bool adaptive = false;
};

}  // namespace burnish::cuda
