#include "compress/prune_fit.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "base/message.h"
#include "burnish/interrupt.h"
#include "ir/ops/product.h"
#include "passes/rewrite.h"

namespace burnish::compress {
namespace {

using namespace ir;

/// Every sample, partway through a graph of constant shapes. It holds only the values that later nodes read.
class Frontier {
 public:
  using Values = std::map<ValueId, Tensor>;

  Frontier(const Graph& graph, const SampleSet& samples) : uses_(graph) {
    samples.for_each([&](std::span<const Tensor> inputs, int64_t) {
      Values& call = calls_.emplace_back();
      for (size_t i = 0; i < inputs.size(); ++i) {
        const Port& port = graph.inputs[i];
        if (const Sizes shape = graph.sizes(port.value); inputs[i].shape() != shape) {
          fail("the samples for '{}' are both {} and {}; to prune, resize or pad them to one size", port.name,
               shape_text(shape), shape_text(inputs[i].shape()));
        }
        call[port.value] = inputs[i];
      }
    });
  }

  const std::vector<Values>& calls() const { return calls_; }

  /// Runs the nodes before `end` that have not run yet.
  void advance(const Graph& graph, int end, const Load& load) {
    const auto is_needed = [&](ValueId id) {
      return !uses_.consumers[id].empty() && uses_.consumers[id].back() >= end;
    };
    const auto wanted = [&](ValueId id) { return is_needed(id) || uses_.is_output[id]; };
    Graph part{graph.values, {graph.nodes.begin() + done_, graph.nodes.begin() + end}};
    for (const auto& [id, tensor] : calls_[0]) part.inputs.push_back({std::to_string(id), id});
    for (const Node& node : part.nodes)
      for (const ValueId id : node.outputs)
        if (wanted(id)) part.outputs.push_back({std::to_string(id), id});
    done_ = end;
    if (part.outputs.empty()) return;
    const Context context(load(part));
    for (Values& call : calls_) {
      std::vector<Tensor> inputs;
      for (const auto& [id, tensor] : call) inputs.push_back(tensor);
      const std::vector<Tensor> outputs = context.run(inputs);
      std::erase_if(call, [&](const auto& entry) { return !is_needed(entry.first); });
      for (size_t i = 0; i < outputs.size(); ++i) call[part.outputs[i].value] = outputs[i];
    }
  }

 private:
  Uses uses_;
  std::vector<Values> calls_;
  int done_ = 0;
};

Sizes counting(int64_t count) {
  Sizes numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// Sees a dense product as a matrix of weights times rows: one for each position of its result.
class Rows {
 public:
  Rows(const Graph& graph, const Node& node)
      : input_(graph.sizes(node.inputs[0])), result_(graph.sizes(node.outputs[0])) {
    const Sizes weights = graph.sizes(node.inputs[1]);
    filters_ = weights[0], channels_ = weights[1];
    if (const auto* conv = node.op->as<Conv>()) {
      const Sizes window(weights.begin() + 2, weights.end());
      windows_.emplace(input_, result_, window, conv->sliding);
      cells_ = element_count(window);
      input_plane_ = element_count(std::span(input_).subspan(2));
      result_plane_ = element_count(std::span(result_).subspan(2));
    }
  }

  int64_t count() const { return element_count(result_) / filters_; }
  int64_t cells() const { return cells_; }

  /// Writes `rows` of `channels` into [channels * cells, columns] `to`, from `column` on.
  void copy_inputs(const Tensor& input, const Sizes& rows, const Sizes& channels, const Tensor& to,
                   int64_t column) const {
    Sizes offsets(cells_ * rows.size(), -1);
    std::vector<Tap> taps{{0, 0}};
    for (size_t i = 0; i < rows.size(); ++i) {
      if (windows_) windows_->find_taps(rows[i] % result_plane_, taps);
      for (const Tap& tap : taps)
        offsets[tap.window * rows.size() + i] = rows[i] / result_plane_ * channels_ * input_plane_ + tap.input;
    }
    copy(input, offsets, cells_, channels, input_plane_, to, column);
  }

  void copy_results(const Tensor& result, Sizes rows, const Sizes& filters, const Tensor& to, int64_t column) const {
    for (int64_t& row : rows) row = row / result_plane_ * filters_ * result_plane_ + row % result_plane_;
    copy(result, rows, 1, filters, result_plane_, to, column);
  }

 private:
  /// `offsets` are [cells, rows] within channel 0, and negative for padding.
  static void copy(const Tensor& from, std::span<const int64_t> offsets, int64_t cells, const Sizes& channels,
                   int64_t plane, const Tensor& to, int64_t column) {
    const Tensor floats = from.to(DType::f32);
    const int64_t rows = std::ssize(offsets) / cells;
    for (int64_t feature = 0; feature < to.shape()[0]; ++feature) {
      const float* channel = floats.data<float>() + channels[feature / cells] * plane;
      std::ranges::transform(offsets.subspan(feature % cells * rows, rows),
                             to.data<float>() + feature * to.shape()[1] + column,
                             [&](int64_t offset) { return offset < 0 ? 0 : channel[offset]; });
    }
  }

  Sizes input_, result_;
  std::optional<Windows> windows_;
  int64_t filters_, channels_, cells_ = 1, input_plane_ = 1, result_plane_ = 1;
};

/// What stays of a dense product.
struct Kept {
  Sizes filters, channels;
};

Solution fit_layer(const Graph& graph, const Node& node, const Kept& kept, bool is_sparse, const Frontier& original,
                   const Frontier& pruned, const Load& load) {
  const Rows rows(graph, node);
  const int64_t filters = std::ssize(kept.filters), features = std::ssize(kept.channels) * rows.cells();
  const int64_t calls = std::ssize(original.calls()), enough = std::clamp<int64_t>(16 * features, 4096, 16384);
  const int64_t each = std::min(rows.count(), (enough + calls - 1) / calls);
  const Tensor weights =
      passes::take(passes::take(*graph.values[node.inputs[1]].constant, 0, kept.filters), 1, kept.channels);
  const Regression problem{Tensor(DType::f32, {features, each * calls}), Tensor(DType::f32, {filters, each * calls}),
                           weights.to(DType::f32).reshaped({filters, features}),
                           is_sparse ? std::optional(rows.cells()) : std::nullopt};
  const Sizes all = counting(rows.count());
  Sizes chosen(each);
  std::mt19937 random(node.outputs[0]);
  for (int64_t call = 0; call < calls; ++call) {
    std::ranges::sample(all, chosen.begin(), each, random);
    rows.copy_inputs(pruned.calls()[call].at(node.inputs[0]), chosen, kept.channels, problem.inputs, call * each);
    rows.copy_results(original.calls()[call].at(node.outputs[0]), chosen, kept.filters, problem.targets, call * each);
  }
  const Solution solution = solve(problem, load);
  return {solution.weights.reshaped(weights.shape()).to(weights.dtype()), solution.shift};
}

/// Gives a product with no epilogue its solution, and zeros for the weights that are gone.
void install(Graph& graph, Node& node, const Kept& kept, const Solution& solution) {
  const Sizes shape = graph.sizes(node.inputs[1]);
  const DType dtype = solution.weights.dtype();
  Sizes shift_shape(shape.size() - 1, 1);
  shift_shape[0] = shape[0];
  const Tensor weights(dtype, shape), shift(DType::f32, shift_shape);
  std::fill_n(weights.data<char>(), weights.bytes(), 0);
  std::fill_n(shift.data<float>(), shift.count(), 0);
  const size_t run = weights.bytes() / shape[0] / shape[1];
  const char* next = solution.weights.data<char>();
  for (size_t i = 0; i < kept.filters.size(); ++i) {
    check_interrupt();
    shift.data<float>()[kept.filters[i]] = solution.shift.data<float>()[i];
    for (const int64_t channel : kept.channels) {
      std::copy_n(next, run, weights.data<char>() + (kept.filters[i] * shape[1] + channel) * run);
      next += run;
    }
  }
  node.op = passes::with_epilogue(*node.op, Expr::call(Fn::add, {Expr::input(0, dtype), Expr::input(1, dtype)}));
  node.inputs = {node.inputs[0], graph.add_constant(weights), graph.add_constant(shift.to(dtype))};
}

}  // namespace

Sizes Pruning::kept(ValueId value, int axis, int64_t count) const {
  return channels.layouts[value].axis == axis ? channels.kept(value, choice) : counting(count);
}

Fitted fit_weights(const Graph& graph, const Pruning& pruning, const SampleSet& samples, const Load& load,
                   const ProgressCallback& progress) {
  const Graph whole = specialize(graph, samples.sizes());
  Fitted fitted{{}, whole};
  Frontier original(whole, samples), pruned = original;
  std::vector<bool> has_changed(whole.values.size());
  size_t done = 0;
  for (int index = 0; index < std::ssize(whole.nodes); ++index) {
    const Node& node = whole.nodes[index];
    const ValueId result = node.outputs[0];
    const bool is_editable = pruning.editable.contains(result), is_sparse = pruning.sparse.contains(result);
    const bool changes =
        is_sparse || std::ranges::any_of(node.inputs, [&](ValueId input) {
          return has_changed[input] || (is_editable && pruning.channels.shrinks(input, pruning.choice));
        });
    for (const ValueId output : node.outputs) has_changed[output] = changes;
    if (!is_editable) continue;
    if (changes) {
      const int axis = passes::channel_axis(whole, node);
      const Sizes shape = whole.sizes(node.inputs[1]);
      const Kept kept{pruning.kept(result, axis, shape[0]), pruning.kept(node.inputs[0], axis, shape[1])};
      original.advance(whole, index + 1, load);
      pruned.advance(fitted.graph, index, load);
      fitted.layers[result] =
          naming_errors([&] { return node.label(); },
                        [&] { return fit_layer(whole, node, kept, is_sparse, original, pruned, load); });
      install(fitted.graph, fitted.graph.nodes[index], kept, fitted.layers[result]);
    }
    if (progress) progress("Fitting the weights", ++done, pruning.editable.size());
  }
  return fitted;
}

}  // namespace burnish::compress
