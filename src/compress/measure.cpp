#include "compress/measure.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/cost.h"
#include "ir/ops/control.h"
#include "ir/ops/elementwise.h"
#include "passes/passes.h"

namespace burnish::compress {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

int64_t leading_size(const Tensor& tensor) { return tensor.rank() > 0 ? tensor.shape()[0] : 1; }

}  // namespace

std::vector<bool> find_observable(const ir::Graph& graph) {
  std::vector<bool> is_certain(graph.values.size());
  for (const ir::Port& port : graph.outputs) is_certain[port.value] = true;
  const ir::Uses uses(graph);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ir::ValueId output) -> bool { return is_certain[output]; })) continue;
    int64_t inner = 0;
    if (const auto* branch = node->op->as<ir::If>()) inner = 2 * branch->results;
    if (const auto* loop = node->op->as<ir::Loop>()) {
      inner = 2 * loop->carried + loop->scanned + loop->stacked;
      for (const ir::ValueId step : std::span(node->inputs).first(loop->carried + loop->scanned))
        is_certain[graph.nodes[uses.producer[step]].inputs[0]] = true;
    }
    for (const ir::ValueId input : std::span(node->inputs).subspan(inner)) is_certain[input] = true;
  }
  return is_certain;
}

ir::Graph exposing(ir::Graph graph, std::span<const ir::ValueId> values) {
  graph.outputs.clear();
  for (ir::ValueId value : values) {
    // An output is stored in the model's type, so it is a copy that becomes one.
    if (const DType dtype = graph.type(value).dtype; graph.values[value].storage != dtype)
      value = graph.add(ir::Elementwise(ir::Expr::input(0, dtype)), {value});
    graph.outputs.push_back({std::to_string(graph.outputs.size()), value});
  }
  passes::remove_dead(graph);
  return graph;
}

std::vector<std::span<const ir::ValueId>> in_portions(const ir::Graph& graph, std::span<const ir::ValueId> values,
                                                      const ir::Bindings& sizes) {
  constexpr double kMostElements = 1 << 28;
  std::vector<std::span<const ir::ValueId>> portions;
  double elements = kInfinity;
  for (const ir::ValueId& value : values) {
    const double count = ir::count_at(graph.type(value).shape, sizes);
    elements += count;
    if (elements > kMostElements) {
      portions.emplace_back(&value, 0);
      elements = count;
    }
    portions.back() = {portions.back().data(), portions.back().size() + 1};
  }
  return portions;
}

void observe(const ir::Graph& graph, std::span<const ir::ValueId> values, const Load& load, const SampleSet& samples,
             const std::function<void(ir::ValueId, const Tensor&)>& visit, const ProgressCallback& progress) {
  const auto portions = in_portions(graph, values, samples.sizes());
  size_t done = 0;
  for (const std::span<const ir::ValueId> portion : portions) {
    const Context context(load(exposing(graph, portion)));
    samples.for_each([&](std::span<const Tensor> inputs, int64_t rows) {
      const std::vector<Tensor> outputs = context.run(inputs);
      for (size_t i = 0; i < portion.size(); ++i) visit(portion[i], outputs[i]);
      if (progress) progress("Calibrating", done += rows, portions.size() * samples.size());
    });
  }
}

void ErrorMeter::add(const Tensor& actual, const Tensor& expected, int64_t batch, int64_t rows) {
  if (actual.shape() != expected.shape()) return samples_.push_back({kInfinity, 1});
  if (leading_size(expected) != batch) batch = rows = 1;
  const Tensor a = actual.to(DType::f32), e = expected.to(DType::f32);
  const int64_t count = e.count() / batch;
  for (int64_t row = 0; row < rows; ++row) {
    Squares& squares = samples_.emplace_back();
    for (int64_t i = row * count; i < (row + 1) * count; ++i) {
      const double x = a.data<float>()[i], y = e.data<float>()[i];
      if (std::isfinite(y)) squares.signal += y * y;
      if (x != y && !(std::isnan(x) && std::isnan(y)))
        squares.error += std::isnan(x - y) ? kInfinity : (x - y) * (x - y);
    }
  }
}

ErrorMeter::Squares ErrorMeter::total() const {
  Squares sum;
  for (const Squares& sample : samples_) sum = {sum.error + sample.error, sum.signal + sample.signal};
  return sum;
}

double ErrorMeter::error() const {
  const Squares sum = total();
  return sum.error == 0 ? 0 : std::sqrt(sum.error / sum.signal);
}

double ErrorMeter::bound() const {
  const double ratio = error() * error(), count = static_cast<double>(samples_.size());
  if (count < 2 || ratio == 0 || !std::isfinite(ratio)) return error();
  double spread = 0;
  for (const Squares& sample : samples_) spread += std::pow(sample.error - ratio * sample.signal, 2);
  return std::sqrt(ratio + 2 * std::sqrt(spread * count / (count - 1)) / total().signal);
}

Reference::Reference(const Engine& engine, SampleSet samples) : samples_(std::move(samples)) {
  const Context context(engine);
  samples_.for_each([&](std::span<const Tensor> inputs, int64_t) { outputs_.push_back(context.run(inputs)); });
}

Accuracy Reference::measure(const Engine& engine) const {
  const Context context(engine);
  std::vector<ErrorMeter> meters(engine.outputs().size());
  auto expected = outputs_.begin();
  samples_.for_each([&](std::span<const Tensor> inputs, int64_t rows) {
    const std::vector<Tensor> actual = context.run(inputs);
    const int64_t batch = rows > 1 ? leading_size(inputs[0]) : 1;
    for (size_t i = 0; i < meters.size(); ++i) meters[i].add(actual[i], (*expected)[i], batch, rows);
    ++expected;
  });
  Accuracy worst;
  for (const ErrorMeter& meter : meters)
    worst = {std::max(worst.error, meter.error()), std::max(worst.bound, meter.bound())};
  return worst;
}

std::map<std::string, double> time_layers(const Engine& engine, const SampleSet& samples) {
  constexpr int kRuns = 7;
  std::map<std::string, double> least, current;
  const Context context(engine, [&](const ProfiledStep& step, double microseconds) {
    for (const std::string& layer : step.layers) current[layer] += microseconds;
  });
  const auto time = [&](std::span<const Tensor> inputs, int64_t) {
    for (int run = 0; run < kRuns; ++run) {
      current.clear();
      context.run(inputs);
      for (const auto& [layer, microseconds] : current)
        least[layer] = run == 0 ? microseconds : std::min(least[layer], microseconds);
    }
  };
  samples.part(0, 1).for_each(time, /*as_tuned=*/true);
  return least;
}

}  // namespace burnish::compress
