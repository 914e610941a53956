#include "cpu/backend.h"

#include <algorithm>
#include <fstream>
#include <tuple>

#include "base/message.h"
#include "burnish/interrupt.h"
#include "cpu/limits.h"
#include "cpu/onednn.h"
#include "cpu/ops/lower.h"
#include "cpu/threads.h"
#include "ir/specialize.h"

namespace burnish::cpu {
namespace {

/// Plans the node in hand if its operator is one of `Ops`.
template <class... Ops>
bool lower_any(Planner& planner) {
  const ir::Op& op = *planner.node().op;
  return ((op.as<Ops>() && (lower(planner, *op.as<Ops>()), true)) || ...);
}

/// Whether the node computes in f32, or has steps for the 8-bit values that it reads or makes.
bool works_in_floats(const Planner& planner) {
  const ir::Op& op = *planner.node().op;
  if (!ir::is_8bit(planner.output_type())) return planner.output_type() == DType::f32;
  if (op.as<ir::Pool>() || op.as<ir::Resize>()) return true;
  if (op.as<ir::Product>() && ir::is_8bit_product(planner.input(0).dtype, planner.input(1).dtype)) return true;
  return (op.as<ir::Product>() || op.as<ir::Normalize>()) && working_type(planner.input(0).dtype) == DType::f32;
}

/// oneDNN counts a product's positions in 32 bits, and dies of a division by zero when they wrap. Pools and resizes
/// keep a table along each axis, which a few bytes of a model could make larger than memory.
bool is_too_long_for_its_step(const Planner& planner) {
  constexpr int64_t kMostPositions = 1 << 28, kLongestTable = 1 << 24;
  const ir::Op& op = *planner.node().op;
  const bool has_tables = op.as<ir::Pool>() || op.as<ir::AdaptivePool>() || op.as<ir::Resize>();
  if (!has_tables && !op.as<ir::Product>()) return false;
  const auto is_too_long = [&](const Sizes& shape) {
    if (has_tables) return std::ranges::max(std::span(shape).subspan(2)) > kLongestTable;
    const int64_t channels = op.as<ir::Conv>() ? shape[1] : shape.back();
    return std::max(channels, element_count(shape) / channels) > kMostPositions;
  };
  return is_too_long(planner.input(0).shape()) || is_too_long(planner.output_shape());
}

/// oneDNN generates code for each padded position, at about 4 kB apiece.
bool is_padded_too_much(const ir::Op& op) {
  constexpr int64_t kMostPadding = 1 << 14;
  const auto is_too_much = [](const ir::Dim& padding) { return padding.value() > kMostPadding; };
  const auto* conv = op.as<ir::Conv>();
  return conv && (std::ranges::any_of(conv->sliding.pads_before, is_too_much) ||
                  std::ranges::any_of(conv->sliding.pads_after, is_too_much));
}

void lower_node(Planner& planner) {
  const ir::Node& node = planner.node();
  const auto is_empty = [&](ir::ValueId value) { return element_count(planner.graph().sizes(value)) == 0; };
  if (std::ranges::all_of(node.outputs, is_empty)) {
    for (int i = 0; i < node.outputs.size(); ++i) planner.new_output(row_major(planner.output_shape(i).size()), i);
    return;
  }
  if (planner.real_rows(node.outputs[0]) && !node.op->as<ir::ViewOp>()) return lower_real_rows(planner);
  if (lower_any<ir::ViewOp, ir::Concat, ir::Pad, ir::Elementwise, ir::TopK>(planner)) return;
  if (works_in_floats(planner) && std::ranges::none_of(node.inputs, is_empty) && !is_too_long_for_its_step(planner) &&
      !is_padded_too_much(*node.op) &&
      lower_any<ir::Conv, ir::MatMul, ir::Pool, ir::AdaptivePool, ir::Resize, ir::SamplingOp, ir::Reduce, ir::Softmax,
                ir::Normalize, ir::Attention>(planner))
    return;
  lower_to_reference(planner);
}

Program plan_program(const ir::Graph& graph, const plan::PlanOptions& options, WeightCache& weights,
                     const plan::OutputCounts& counts, bool may_drop_nan) {
  Planner planner(graph, options, weights, counts, may_drop_nan);
  for (int index = 0; index < graph.nodes.size(); ++index) {
    check_interrupt();
    planner.begin_node(index);
    try {
      lower_node(planner);
    } catch (const std::exception& error) {
      check_interrupt();  // an interruption is no fault of the node's
      fail("{} cannot be planned for the CPU: {}", planner.node().label(), error.what());
    }
    if (options.progress) options.progress("planning", index + 1, graph.nodes.size());
  }
  return std::move(planner).finish();
}

class CpuBackend final : public plan::Backend {
 public:
  Device device() const override { return Device::cpu(); }

  std::string name() const override {
    std::ifstream processors("/proc/cpuinfo");
    for (std::string line; std::getline(processors, line);)
      if (const size_t colon = line.find(": "); line.starts_with("model name") && colon != std::string::npos)
        return line.substr(colon + 2);
    return "CPU";
  }

  /// A saved plan holds nothing, so it suits any processor.
  std::string fingerprint() const override { return "cpu"; }
  bool computes_in(DType dtype) const override {
    if (dtype == DType::i8) return onednn::has_int8();
    return dtype == DType::bf16 ? onednn::has_bf16() : working_type(dtype) == dtype;
  }
  void allow_unwritten(const plan::OutputCounts& counts) override { counts_ = counts; }
  plan::Limits limits(DType precision) const override { return cpu::limits(precision); }

  std::unique_ptr<plan::Plan> plan(const ir::Graph& graph, const plan::PlanOptions& options) override {
    plan::PlanOptions quiet = options;
    quiet.progress = nullptr;
    return make_plan(plan_program(graph, options, *weights_, counts_, clamps_flag_nan()), arenas_,
                     [graph, quiet, weights = weights_, counts = counts_] {
                       return plan_program(graph, quiet, *weights, counts, false);
                     });
  }

  std::unique_ptr<plan::Plan> restore(const ir::Graph& graph, std::string_view) override { return plan(graph, {}); }

  /// Untuned plans share their code and packed weights, so holding the smallest and the largest makes the rest quick.
  std::string cover(const ir::Graph& general, std::span<const ir::Bindings> samples, const ProgressCallback&) override {
    const auto hold = [&](const ir::Bindings& sizes) {
      ir::Graph graph;
      try {
        graph = ir::specialize_lightly(general, sizes);
      } catch (const Error&) {
        return false;  // A model need not take every size in its ranges.
      }
      held_.push_back(plan(graph, {.tune = false}));
      return true;
    };
    if (std::ranges::any_of(samples, hold)) std::ignore = std::any_of(samples.rbegin(), samples.rend(), hold);
    // A range may be far wider than any call, so its arena is only made ready up to a limit.
    constexpr size_t kMostReserved = size_t{2} << 30;
    if (!held_.empty()) arenas_->reserve(std::min(held_.back()->info().arena_bytes, kMostReserved));
    return {};
  }

  bool restore_cover(const ir::Graph& general, std::span<const ir::Bindings> samples, std::string_view) override {
    cover(general, samples, {});
    return true;
  }

  Tensor allocate(DType dtype, Sizes shape, Stream) override { return {dtype, std::move(shape)}; }
  void copy(const Tensor& from, const Tensor& to, Stream) override { to.copy_from(from); }
  void synchronize(Stream) override {}

 private:
  std::shared_ptr<WeightCache> weights_ = std::make_shared<WeightCache>();
  std::shared_ptr<ArenaPool> arenas_ = std::make_shared<ArenaPool>();
  plan::OutputCounts counts_;
  std::vector<std::unique_ptr<plan::Plan>> held_;
};

}  // namespace

std::unique_ptr<plan::Backend> make_backend() { return std::make_unique<CpuBackend>(); }

}  // namespace burnish::cpu
