#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/message.h"
#include "burnish/frames.h"
#include "burnish/precision.h"
#include "compress/compress.h"
#include "engine/calibrate.h"
#include "engine/engine.h"
#include "engine/text.h"
#include "ir/ops/pool.h"
#include "ir/ops/view.h"
#include "passes/float_range.h"

namespace burnish {
namespace {

using compress::ErrorMeter;
using engine::Program;

/// The model in FP32, with the engine's outputs, and its fixed shapes where it has any.
Program reference_program(const Network& model, const Engine& engine) {
  const std::vector<TensorInfo> taken = model.inputs();
  for (const TensorInfo& input : engine.inputs())
    if (std::ranges::count(taken, input.name, &TensorInfo::name) == 0)
      fail("the engine is not this model's: it takes '{}', and the model {}", input.name, engine::names(taken));
  BuildOptions options{.precision = Precision::fp32};
  for (const TensorInfo& output : engine.outputs()) options.outputs.push_back(output.name);
  for (const TensorInfo& input : engine.inputs()) {
    Sizes shape;
    for (const Axis& axis : input.shape)
      if (axis.size) shape.push_back(*axis.size);
    if (shape.size() < input.shape.size()) continue;
    const bool is_fixed = std::ranges::none_of(input.shape, &Axis::is_dynamic);
    if (const Metadata& own = engine.metadata(); own.contains(kFrameInputKey) && own.at(kFrameInputKey) == input.name) {
      options.frames = {ImageRecipe::parse(own.at(kFrameRecipeKey)), ShapeRange::example({shape[1], shape[2]}),
                        own.at(kFrameFormatKey), input.name};
      continue;
    }
    options.shapes[input.name] = is_fixed ? ShapeRange::fixed(shape) : ShapeRange::example(shape);
  }
  auto [graph, shapes, metadata] = engine::import_network(model, options);
  return engine::make_program(std::move(graph), options, shapes);
}

/// A value of the engine, and the model's that it stands for.
struct Pair {
  const ir::Node* node;
  ir::ValueId reference;
  /// What turns the model's values into the engine's codes.
  std::optional<Tensor> scales;
};

/// Whether one step runs both the node and a reader of its result, which is then never stored.
bool is_inside_step(const ir::Graph& graph, const ir::Uses& uses, const ir::Node& node, std::span<const Step> steps) {
  const int reader = uses.sole_consumer(node.outputs[0]);
  if (reader < 0 || passes::name_of(graph.nodes[reader]) == passes::name_of(node)) return false;
  return std::ranges::any_of(steps, [&](const Step& step) {
    return std::ranges::count(step.layers, passes::name_of(node)) > 0 &&
           std::ranges::count(step.layers, passes::name_of(graph.nodes[reader])) > 0;
  });
}

/// Both graphs went through the same passes, so nodes that cover the same layers compute the same.
std::vector<Pair> find_pairs(const Engine& engine, const ir::Graph& reference) {
  const ir::Graph& graph = engine.impl().program.graph;
  const ir::Uses uses(graph);
  const std::vector<Step> steps = engine.steps();
  const std::vector<bool> is_observable = compress::find_observable(graph);
  std::multimap<std::string, ir::ValueId> unmatched;
  for (const ir::Node& node : reference.nodes) unmatched.emplace(node.label(), node.outputs[0]);

  std::vector<Pair> pairs;
  std::map<ir::ValueId, std::optional<Tensor>> scales;
  for (const ir::Node& node : graph.nodes) {
    const ir::ValueId value = node.outputs[0];
    scales[value] = node.op->as<ir::Pool>() ? scales[node.inputs[0]] : compress::scales_of(graph, value);
    const auto match = unmatched.lower_bound(node.label());
    if (node.layers.empty() || match == unmatched.end() || match->first != node.label()) continue;
    const ir::ValueId other = unmatched.extract(match).mapped();
    const bool is_readable =
        scales[value] || ir::is_8bit(graph.type(value).dtype) == ir::is_8bit(reference.type(other).dtype);
    if (is_readable && is_observable[value] && !node.op->as<ir::ViewOp>() && !is_inside_step(graph, uses, node, steps))
      pairs.push_back({&node, other, scales[value]});
  }
  return pairs;
}

Tensor decoded(const Tensor& codes, const std::optional<Tensor>& scales) {
  if (!scales) return codes;
  const Tensor values = codes.to(DType::f32), result(DType::f32, codes.shape());
  ir::Expr::call(ir::Fn::div, {ir::Expr::input(0, DType::f32), ir::Expr::input(1, DType::f32)})
      .evaluate(std::array{values, *scales}, result);
  return result;
}

/// Fills in `errors` for the outputs of two engines. An output with scales is made of codes.
void measure(const Engine& engine, const Engine& reference, const compress::SampleSet& samples,
             std::span<const std::optional<Tensor>> scales, std::span<TensorError> errors) {
  const Context actual(engine), expected(reference);
  std::vector<ErrorMeter> meters(errors.size());
  samples.for_each([&](std::span<const Tensor> inputs, int64_t) {
    const std::vector<Tensor> ours = actual.run(inputs), theirs = expected.run(inputs);
    for (size_t i = 0; i < errors.size(); ++i) {
      meters[i].add(decoded(ours[i], scales[i]), theirs[i]);
      errors[i].error = meters[i].error();
      errors[i].peak = std::max(errors[i].peak, passes::peak_magnitude(theirs[i].to(DType::f32)));
    }
  });
}

double usual_tolerance(const Program& program) {
  const auto own = program.metadata.find(compress::kToleranceKey);
  if (own != program.metadata.end()) return std::strtod(own->second.c_str(), nullptr);
  return compress::default_tolerance(program.precision);
}

}  // namespace

bool Comparison::passed() const {
  return std::ranges::all_of(outputs, [&](const TensorError& output) { return output.error <= tolerance; });
}

Comparison compare(const Network& model, const Engine& engine, const Samples& samples,
                   std::optional<double> tolerance) {
  const Program &program = engine.impl().program, reference = reference_program(model, engine);
  Comparison result{.tolerance = tolerance.value_or(usual_tolerance(program))};
  if (!(result.tolerance >= 0)) fail("the tolerance is {}, but must be 0 or more", result.tolerance);
  const compress::SampleSet set(samples, program.graph, engine.inputs());
  const compress::Load load = engine::loader(program.symbols, engine.device(), program.workspace),
                       load_reference = engine::loader(reference.symbols, engine.device());

  for (const TensorInfo& output : engine.outputs()) result.outputs.push_back({{output.name}, output.dtype});
  measure(engine, load_reference(reference.graph), set, std::vector<std::optional<Tensor>>(result.outputs.size()),
          result.outputs);

  std::vector<ir::ValueId> ours, theirs;
  std::vector<std::optional<Tensor>> scales;
  for (const Pair& pair : find_pairs(engine, reference.graph)) {
    const ir::ValueId value = ours.emplace_back(pair.node->outputs[0]);
    const DType stored = program.graph.values[value].storage;
    theirs.push_back(pair.reference);
    scales.push_back(pair.scales);
    result.layers.push_back(
        {pair.node->layers, ir::is_8bit(stored) || engine.impl().backend->computes_in(stored) ? stored : DType::f32});
  }
  for (const std::span<const ir::ValueId> portion : compress::in_portions(program.graph, ours, set.sizes())) {
    const size_t first = portion.data() - ours.data(), count = portion.size();
    measure(load(compress::exposing(program.graph, portion)),
            load_reference(compress::exposing(reference.graph, std::span(theirs).subspan(first, count))), set,
            std::span(scales).subspan(first, count), std::span(result.layers).subspan(first, count));
  }

  auto fault = std::ranges::find_if(result.layers, [](const TensorError& layer) { return std::isinf(layer.error); });
  if (fault == result.layers.end())
    fault =
        std::ranges::find_if(result.layers, [&](const TensorError& layer) { return layer.error > result.tolerance; });
  if (fault != result.layers.end()) result.first_fault = fault - result.layers.begin();
  return result;
}

}  // namespace burnish
