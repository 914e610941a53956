#include "cpu/onednn.h"

#include <algorithm>
#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>

#include "base/message.h"
#include "cpu/layout.h"
#include "cpu/threads.h"

namespace burnish::cpu::onednn {
namespace {

using Desc = dnnl::memory::desc;
using Algorithm = dnnl::algorithm;

static_assert(kMaxRank <= DNNL_MAX_NDIMS);

constexpr auto kInference = dnnl::prop_kind::forward_inference;

/// Never destroyed, since plans in static storage may outlive any other static.
const dnnl::engine& engine() {
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

struct Request {
  dnnl::primitive_attr attributes;
  std::optional<size_t> scratch_limit;

  /// Scratch memory comes from the arena; oneDNN's own would tie a primitive to one thread.
  Request() { attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user); }

  /// The first implementation that is within the limit. Empty if there is none.
  dnnl::primitive_desc first_fit(dnnl::primitive_desc description) const {
    while (description && scratch_limit && description.scratchpad_desc().get_size() > *scratch_limit)
      if (!description.next_impl()) return {};
    return description;
  }
};

// What differs between the versions.
#if DNNL_VERSION_MAJOR >= 3
template <class Operation, class... Args>
dnnl::primitive_desc describe(const Request& request, const Args&... args) {
  return request.first_fit(typename Operation::primitive_desc(engine(), args..., request.attributes, true));
}
dnnl::primitive_desc describe_softmax(const Request& request, const Desc& data) {
  return describe<dnnl::softmax_forward>(request, kInference, Algorithm::softmax_accurate, data, data, 1);
}
void append_eltwise(dnnl::post_ops& list, Algorithm algorithm, float alpha, float beta) {
  list.append_eltwise(algorithm, alpha, beta);
}
#else
template <class Operation, class... Args>
dnnl::primitive_desc describe(const Request& request, const Args&... args) {
  const typename Operation::desc operation(args...);  // Must outlive the search, which points to it.
  return request.first_fit(typename Operation::primitive_desc(operation, request.attributes, engine(), true));
}
dnnl::primitive_desc describe_softmax(const Request& request, const Desc& data) {
  return describe<dnnl::softmax_forward>(request, kInference, data, 1);
}
void append_eltwise(dnnl::post_ops& list, Algorithm algorithm, float alpha, float beta) {
  list.append_eltwise(1, algorithm, alpha, beta);
}
#endif

dnnl::memory::data_type to_type(DType dtype) {
  using Type = dnnl::memory::data_type;
  // clang-format off
  switch (dtype) {
    case DType::f32:  return Type::f32;
    case DType::bf16: return Type::bf16;
    case DType::i32:  return Type::s32;
    case DType::i8:   return Type::s8;
    case DType::u8:   return Type::u8;
    default:          fail("oneDNN has no {}", to_string(dtype));
  }
  // clang-format on
}

Desc to_desc(const ir::Strided& at, DType dtype) { return {at.shape, to_type(dtype), at.strides}; }
Desc row_major_desc(const Sizes& shape, DType dtype) { return to_desc(dense(shape, row_major(shape.size())), dtype); }

struct Argument {
  int id;
  Desc desc;
};

/// A primitive as a kernel. Each copy makes oneDNN's handles for its arguments when first called, and then reuses them.
class Call {
 public:
  Call(dnnl::primitive primitive, std::vector<Argument> arguments, bool holds_signals = false)
      : primitive_(std::move(primitive)), arguments_(std::move(arguments)), holds_signals_(holds_signals) {}

  void operator()(void* const* addresses) {
    if (!stream_) {
      stream_ = dnnl::stream(engine());
      for (const Argument& argument : arguments_) {
        memories_.emplace_back(argument.desc, engine(), nullptr);
        handles_.push_back({argument.id, memories_.back().get()});
      }
    }
    for (size_t i = 0; i < memories_.size(); ++i) memories_[i].set_data_handle(addresses[i]);
    std::optional<SignalsHeld> held;
    if (holds_signals_) held.emplace();
    dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive_.get(), stream_.get(), handles_.size(), handles_.data()),
                            "oneDNN could not run a primitive");
  }

 private:
  dnnl::primitive primitive_;
  std::vector<Argument> arguments_;
  bool holds_signals_;
  dnnl::stream stream_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> handles_;
};

Primitive to_primitive(const dnnl::primitive_desc& description, const char* operation,
                       std::vector<Argument> arguments) {
  const std::string name = description.impl_info_str();
  const bool calls_gemm = (":" + name).find(":gemm:") != std::string::npos;
  return {.tactic = std::string("onednn ") + operation + " " + name,
          .is_reference = name.starts_with("ref"),
          .scratch_bytes = description.scratchpad_desc().get_size(),
          .make_kernel = [description, calls_gemm, arguments = std::move(arguments)] {
            return Call(dnnl::primitive(description), arguments, calls_gemm);
          }};
}

/// oneDNN can compare layouts but not name them, so they are numbered as they are met.
class Layouts {
 public:
  std::string name(const Desc& layout) {
    const std::lock_guard lock(mutex_);
    const size_t index = std::ranges::find(known_, layout) - known_.begin();
    if (index == known_.size()) known_.push_back(layout);
    return std::string(kPrefix) + std::to_string(index);
  }

  Desc named(const std::string& name) {
    const std::lock_guard lock(mutex_);
    return known_.at(std::stoul(name.substr(kPrefix.size())));
  }

 private:
  static constexpr std::string_view kPrefix = "onednn ";
  std::mutex mutex_;
  std::vector<Desc> known_;
};

Layouts& layouts() {
  static auto* const all = new Layouts;
  return *all;
}

Call reorder_call(const Desc& from, const Desc& to) {
  return {dnnl::reorder(dnnl::reorder::primitive_desc(engine(), from, engine(), to)),
          {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}};
}

Packing to_packing(const Desc& from, const Desc& to) {
  return {layouts().name(to), to.get_size(), [from, to] { return reorder_call(from, to); }};
}

/// A product's post-ops in oneDNN's terms.
struct Epilogue {
  Desc bias;
  dnnl::post_ops list;
  std::vector<Argument> operands;

  explicit Epilogue(const Product& problem) {
    for (const PostOp& op : problem.post_ops) append(op, problem.kind);
  }

  void append(const PostOp& op, Product::Kind product) {
    using enum PostOp::Kind;
    switch (op.kind) {
      case bias:
        this->bias = row_major_desc(
            product == Product::Kind::matmul ? op.operand->shape : Sizes{element_count(op.operand->shape)},
            op.operand_type);
        return operands.push_back({DNNL_ARG_BIAS, this->bias});
        // clang-format off
      case scale:      return append_scale(op);
      case accumulate: return list.append_sum();
      case add:        return append_binary(Algorithm::binary_add, op);
      case sub:        return append_binary(Algorithm::binary_sub, op);
      case mul:        return append_binary(Algorithm::binary_mul, op);
      case div:        return append_binary(Algorithm::binary_div, op);
      case linear:     return append_eltwise(list, Algorithm::eltwise_linear, op.alpha, op.beta);
      case clip:       return append_eltwise(list, Algorithm::eltwise_clip, op.alpha, op.beta);
      case relu:       return append_eltwise(list, Algorithm::eltwise_relu, op.alpha, 0);
      case sigmoid:    return append_eltwise(list, Algorithm::eltwise_logistic, 0, 0);
      case silu:       return append_eltwise(list, Algorithm::eltwise_swish, 1, 0);
      case tanh:       return append_eltwise(list, Algorithm::eltwise_tanh, 0, 0);
      case gelu:       return append_eltwise(list, Algorithm::eltwise_gelu_erf, 0, 0);
      case gelu_tanh:  return append_eltwise(list, Algorithm::eltwise_gelu_tanh, 0, 0);
      case hardswish:  return append_eltwise(list, Algorithm::eltwise_hardswish, 1.F / 6, 0.5F);
        // clang-format on
    }
  }

  /// Version 2's output scales come after the bias, and are quicker than a post-op. It never reads this argument.
  void append_scale(const PostOp& op) {
    if constexpr (DNNL_VERSION_MAJOR >= 3) return append_binary(Algorithm::binary_mul, op);
    operands.push_back({DNNL_ARG_SRC_2, to_desc(*op.operand, op.operand_type)});
  }

  void append_binary(Algorithm algorithm, const PostOp& op) {
    operands.push_back(
        {DNNL_ARG_ATTR_MULTIPLE_POST_OP(list.len()) | DNNL_ARG_SRC_1, to_desc(*op.operand, op.operand_type)});
    list.append_binary(algorithm, operands.back().desc);
  }
};

bool may_read_only_padding(const Product& problem) {
  for (size_t axis = 0; axis < problem.strides.size(); ++axis) {
    const int64_t reach = (problem.weights.shape[axis + 2] - 1) * problem.dilations[axis];
    if (std::max(problem.pads_before[axis], problem.pads_after[axis]) > reach ||
        problem.dilations[axis] > problem.source.shape[axis + 2])
      return true;
  }
  return false;
}

/// The last resort before oneDNN's reference, which has post-ops of its own.
bool is_gemm_convolution(const Product& problem, std::string_view implementation) {
  return problem.kind == Product::Kind::convolution && implementation.find(":gemm:") != implementation.npos;
}

/// Post-ops that oneDNN 2.6 accepts and then gets wrong. Each fault has a case in the tests.
bool is_mishandled(const Product& problem, std::string_view implementation) {
  return std::ranges::any_of(problem.post_ops, [&](const PostOp& op) {
    if (op.kind == PostOp::Kind::bias || (op.kind == PostOp::Kind::scale && DNNL_VERSION_MAJOR < 3)) return false;
    // Crashes: where a window holds no input, and without AVX2 where an output is not aligned.
    if (op.kind == PostOp::Kind::accumulate)
      return may_read_only_padding(problem) || implementation.ends_with(":sse41");
    // The operand is read at the wrong place.
    if (op.operand) return is_gemm_convolution(problem, implementation);
    // A function's second use takes the constants of its first.
    return std::ranges::count(problem.post_ops, op.kind, &PostOp::kind) > 1;
  });
}

/// Clamps are x86's `max` and `min`, which give the bound for NaN. One sigmoid has a range check that does the same.
bool drops_nan(const Product& problem, std::string_view implementation) {
  return std::ranges::any_of(problem.post_ops, [&](const PostOp& op) {
    if (op.kind == PostOp::Kind::sigmoid) return is_gemm_convolution(problem, implementation);
    return op.kind == PostOp::Kind::clip || (op.kind == PostOp::Kind::relu && op.alpha == 0);
  });
}

/// oneDNN gives groups an axis of their own.
Sizes grouped_weight_shape(const Product& problem) {
  Sizes shape = problem.weights.shape;
  if (problem.groups == 1) return shape;
  shape[0] /= problem.groups;
  shape.insert(shape.begin(), problem.groups);
  return shape;
}

dnnl::primitive_desc describe_product(const Product& problem, const Epilogue& epilogue) {
  Request request;
  request.attributes.set_post_ops(epilogue.list);
#if DNNL_VERSION_MAJOR < 3
  if (!problem.scales.empty()) request.attributes.set_output_scales(1 << 1, problem.scales);
#endif
  request.scratch_limit = problem.scratch_limit;
  const Product::Types& types = problem.types;
  const Desc source = to_desc(problem.source, types.source), output = to_desc(problem.output, types.output);
  if (problem.kind == Product::Kind::matmul)
    return describe<dnnl::matmul>(request, source, to_desc(problem.weights, types.weights), epilogue.bias, output);
  const Desc weights = problem.weights_form.empty()
                           ? Desc(grouped_weight_shape(problem), to_type(types.weights), dnnl::memory::format_tag::any)
                           : layouts().named(problem.weights_form);
  if (problem.kind == Product::Kind::inner_product)
    return describe<dnnl::inner_product_forward>(request, kInference, source, weights, epilogue.bias, output);
  Sizes gaps = problem.dilations;
  for (int64_t& gap : gaps) --gap;
  return describe<dnnl::convolution_forward>(request, kInference, Algorithm::convolution_direct, source, weights,
                                             epilogue.bias, output, problem.strides, gaps, problem.pads_before,
                                             problem.pads_after);
}

/// An instruction set's number has the bits of all those that it includes.
bool has_instructions(dnnl::cpu_isa set) {
  static const auto present = static_cast<unsigned>(dnnl::get_effective_cpu_isa());
  return (present & static_cast<unsigned>(set)) == static_cast<unsigned>(set);
}

}  // namespace

bool has_bf16() { return has_instructions(dnnl::cpu_isa::avx512_core_bf16); }

bool has_int8() {
  return has_instructions(dnnl::cpu_isa::avx512_core_vnni) || has_instructions(dnnl::cpu_isa::avx2_vnni);
}

std::optional<Primitive> product(const Product& problem) {
  if (problem.output.shape.size() > kMaxRank) return {};
  const Epilogue epilogue(problem);
  const dnnl::primitive_desc description = describe_product(problem, epilogue);
  if (!description || is_mishandled(problem, description.impl_info_str())) return {};

  std::vector<Argument> arguments{{DNNL_ARG_SRC, description.src_desc(0)},
                                  {DNNL_ARG_WEIGHTS, description.weights_desc(0)},
                                  {DNNL_ARG_DST, description.dst_desc(0)},
                                  {DNNL_ARG_SCRATCHPAD, description.scratchpad_desc()}};
  arguments.insert(arguments.end(), epilogue.operands.begin(), epilogue.operands.end());
  const char* operation = problem.kind == Product::Kind::convolution ? "conv" : "matmul";
  Primitive primitive = to_primitive(description, operation, std::move(arguments));
  primitive.drops_nan = drops_nan(problem, description.impl_info_str());
  if (problem.kind != Product::Kind::matmul)
    primitive.packing =
        to_packing(row_major_desc(grouped_weight_shape(problem), problem.types.weights), description.weights_desc(0));
  return primitive;
}

Primitive softmax(const Sizes& shape) {
  const Desc data = row_major_desc(shape[2] == 1 ? Sizes{shape[0], shape[1]} : shape, DType::f32);
  const dnnl::primitive_desc description = describe_softmax({}, data);
  return to_primitive(
      description, "softmax",
      {{DNNL_ARG_SRC, data}, {DNNL_ARG_DST, data}, {DNNL_ARG_SCRATCHPAD, description.scratchpad_desc()}});
}

void multiply(Rows a, Rows b, bool b_is_transposed, Rows c, int64_t m, int64_t n, int64_t k, float scale) {
  dnnl::error::wrap_c_api(dnnl_sgemm('N', b_is_transposed ? 'T' : 'N', m, n, k, scale, a.data, a.pitch, b.data, b.pitch,
                                     0, c.data, c.pitch),
                          "oneDNN could not multiply matrices");
}

bool can_reorder(DType dtype) {
  return dtype == DType::f32 || dtype == DType::i8 || dtype == DType::u8 || (dtype == DType::bf16 && has_bf16());
}

Kernel reorder(const Place& from, const Place& to) {
  const auto describe = [](const Place& place) {
    return to_desc(dense(place.shape(), order_of(place.at)), place.dtype);
  };
  return reorder_call(describe(from), describe(to));
}

}  // namespace burnish::cpu::onednn
