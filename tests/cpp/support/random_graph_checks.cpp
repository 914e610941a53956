#include <algorithm>

#include "passes/pipeline.h"
#include "support/case_shorthand.h"
#include "support/random_graphs.h"
#include "support/tensors.h"

namespace burnish::testing {
namespace {

using namespace shorthand;

ir::Graph with_batch(const ir::Graph& graph, uint32_t seed) { return ir::specialize(graph, {{"n", 1 + seed % 3}}); }

/// The graph in which whatever read a float value reads what `change` makes of it.
ir::Graph with_values_changed(ir::Graph graph, const std::function<ValueId(ir::Graph&, ValueId)>& change) {
  std::vector<ValueId> changed(graph.values.size(), -1);
  const auto redirect = [&](ValueId& id) {
    if (changed[id] < 0) changed[id] = is_float(graph.type(id).dtype) ? change(graph, id) : id;
    id = changed[id];
  };
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    std::ranges::for_each(node.inputs, redirect);
    graph.nodes.push_back(std::move(node));
  }
  for (ir::Port& port : graph.outputs) redirect(port.value);
  return graph;
}

/// For each output, the largest relative error among a few runs in which each element of each value is off by up to
/// `unit` of itself. The small absolute part stands for FP16's subnormals, and for approximations such as tanh's.
std::vector<double> sensitivities(const ir::Graph& graph, std::span<const Tensor> inputs,
                                  std::span<const Tensor> expected, double unit) {
  constexpr int kTrials = 3;
  const Expr disturb = in(0) + in(1) * (call(Fn::abs, in(0)) * number(unit) + number(0x1p-25));
  uint32_t seed = 1000;
  std::vector<double> errors(expected.size(), unit / 2);
  for (int trial = 0; trial < kTrials; ++trial) {
    const ir::Graph disturbed = with_values_changed(graph, [&](ir::Graph& g, ValueId id) {
      return g.add(ir::Elementwise(disturb), {id, g.add_constant(random_tensor(g.sizes(id), seed++))});
    });
    const std::vector<Tensor> outputs = ir::interpret(disturbed, inputs);
    for (size_t i = 0; i < errors.size(); ++i) errors[i] = std::max(errors[i], relative_error(outputs[i], expected[i]));
  }
  return errors;
}

}  // namespace

ir::Graph optimized_random_graph(uint32_t seed, DType precision) {
  ir::Graph graph = random_graph(seed);
  passes::optimize(graph);
  passes::lower_precision(graph, precision);
  graph.verify();
  return with_batch(graph, seed);
}

::testing::AssertionResult matches_on_random_graph(uint32_t seed, DType precision, const RunGraph& run) {
  // An FP32 sum also rounds at each term, and Winograd's method more so; sums of FP16 terms are kept in FP32.
  const double unit = precision == f16 ? 0x1p-11 : precision == bf16 ? 0x1p-8 : 0x1p-20, margin = 6;
  const ir::Graph original = with_batch(random_graph(seed), seed), graph = optimized_random_graph(seed, precision);
  const std::vector<Tensor> inputs = random_inputs(original, seed), expected = ir::interpret(original, inputs);
  const std::vector<double> usual = sensitivities(original, inputs, expected, unit);
  const std::vector<Tensor> actual = run(graph, inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    if (const double error = relative_error(actual.at(i), expected[i]); error > margin * usual[i])
      return ::testing::AssertionFailure()
             << "seed " << seed << ": output " << i << " has error " << error << ", over " << margin * usual[i] << '\n'
             << original.text() << "became\n"
             << graph.text();
  }
  return ::testing::AssertionSuccess();
}

std::vector<Tensor> interpret_as_stored(const ir::Graph& graph, std::span<const Tensor> inputs) {
  const auto round = [](ir::Graph& g, ValueId id) {
    const DType dtype = g.type(id).dtype;
    return g.add(ir::Elementwise(in(0, dtype).cast(f64).cast(g.values[id].storage).cast(dtype)), {id});
  };
  return ir::interpret(with_values_changed(graph, round), inputs);
}

}  // namespace burnish::testing
