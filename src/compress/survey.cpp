#include "compress/survey.h"

#include <algorithm>
#include <set>

#include "base/message.h"
#include "compress/equalize.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/pool.h"
#include "passes/float_range.h"
#include "passes/quantizers.h"
#include "passes/rewrite.h"

namespace burnish::compress {
namespace {

using namespace ir;

const Node* maker_of(const Graph& graph, const Uses& uses, ValueId value) {
  return uses.producer[value] < 0 ? nullptr : &graph.nodes[uses.producer[value]];
}

/// Whether some node that runs anyway could quantise `value`.
bool has_host(const Graph& graph, const Uses& uses, ValueId value) {
  const Node* maker = maker_of(graph, uses, value);
  if (maker && passes::passes_8bit(*maker->op)) return has_host(graph, uses, maker->inputs[0]);
  return maker && (passes::epilogue_of(*maker->op) || maker->op->as<Elementwise>());
}

class Survey {
 public:
  Survey(const Job& job, std::span<const Layer> layers) : job_(job), graph_(job.graph), uses_(graph_) {
    base_.storage = storage();
    if (!allows_8bit(job.precision())) return;
    base_.wider = find_unsuited(job, layers);
    for (const Layer& layer : layers)
      if (!base_.wider.contains(layer.result())) add_reader(layer);
  }

  void look(const SampleSet& samples) {
    std::set<ValueId> watched = find_narrowed();
    for (const auto& [value, statistics] : seen_) watched.insert(value);
    std::map<ValueId, double> peaks;
    const auto visit = [&](ValueId value, const Tensor& tensor) {
      if (const auto found = seen_.find(value); found != seen_.end()) found->second.add(tensor);
      peaks[value] = std::max(peaks[value], passes::peak_magnitude(tensor));
    };
    observe(graph_, std::vector(watched.begin(), watched.end()), job_.load, samples, visit, job_.options.progress);
    for (const auto& [value, statistics] : seen_)
      if (!statistics.is_finite())
        fail("on these samples {} gets NaN or infinity even in FP32, so it cannot be calibrated",
             graph_.nodes[uses_.consumers[value][0]].label());
    if (base_.storage == DType::f16) find_near_range(peaks);
  }

  std::vector<Calibration> fit(std::span<const CalibrationMethod> methods) const {
    std::vector<Calibration> results(methods.size(), base_);
    for (const auto& [value, statistics] : seen_) {
      if (statistics.channels().empty()) continue;
      const auto shared = sharers_.find(value);
      const std::vector<Fit> fits = shared == sharers_.end() ? fit_value(value, methods) : std::vector<Fit>();
      std::vector<double> means(statistics.channels().size());
      for (size_t c = 0; c < means.size(); ++c) means[c] = statistics.mean(c);
      for (size_t i = 0; i < results.size(); ++i) {
        results[i].means[value] = means;
        if (!fits.empty()) results[i].encodings[value] = fits[i].encoding;
      }
    }
    for (Calibration& result : results)
      for (const auto& [value, source] : sharers_)
        if (result.encodings.contains(source)) result.encodings[value] = result.encodings.at(source);
    return results;
  }

 private:
  /// FP16 is only a hint to a device that lacks it, and makes the engine quick on one that has it.
  DType storage() const {
    if (job_.precision() != Precision::automatic || job_.device_has(DType::f16)) return DType::f16;
    return job_.device_has(DType::bf16) ? DType::bf16 : DType::f32;
  }

  bool allows(Precision precision, DType dtype) const {
    return job_.precision() == precision || (job_.precision() == Precision::automatic && job_.device_has(dtype));
  }

  /// False if the value already has its channels on another axis.
  bool watch(ValueId value, int axis) {
    return seen_.try_emplace(value, axis, allows(Precision::int8, DType::i8)).first->second.axis() == axis;
  }

  void add_reader(const Layer& layer) {
    const int axis = layer.filters.axis;
    if (!watch(layer.input(), axis)) {
      base_.wider[layer.result()] = "another layer reads its input, with the channels on another axis";
      return;
    }
    readers_[source_of(layer.input())].products.push_back(&layer.filters);
    for (size_t i = 2; i < layer.node->inputs.size(); ++i)
      if (is_residual(graph_, *layer.node, i) && watch(layer.node->inputs[i], axis))
        readers_[source_of(layer.node->inputs[i])].is_residual = true;
  }

  /// A max pool's result has the encoding of its input, if that has one, so that the pool can work on the codes.
  ValueId source_of(ValueId value) {
    const Node* maker = maker_of(graph_, uses_, value);
    if (!maker || !maker->op->as<Pool>() || !passes::passes_8bit(*maker->op) || readers_.contains(value)) return value;
    const auto input = seen_.find(maker->inputs[0]);
    if (input == seen_.end() || input->second.axis() != 1 || seen_.at(value).axis() != 1) return value;
    return sharers_[value] = source_of(input->first);
  }

  std::vector<Fit> fit_value(ValueId value, std::span<const CalibrationMethod> methods) const {
    const Statistics& seen = seen_.at(value);
    Readers readers = readers_.at(value);
    // Steps by channel could not move above a view.
    const Node* maker = maker_of(graph_, uses_, value);
    readers.needs_one_step = maker && maker->op->as<ViewOp>() && has_host(graph_, uses_, value);
    if (!allows(Precision::int8, DType::i8)) return std::vector(methods.size(), fit_fp8(seen, readers));
    std::vector<Fit> fits = fit_integers(seen, readers, methods);
    if (allows(Precision::fp8, DType::f8e4m3))
      for (Fit& fit : fits) fit = std::ranges::min(fit, fit_fp8(seen, readers), {}, &Fit::noise);
    return fits;
  }

  /// The values that would be stored or multiplied as FP16.
  std::set<ValueId> find_narrowed() const {
    if (base_.storage != DType::f16) return {};
    Graph lowered = graph_;
    passes::lower_precision(lowered, DType::f16, job_.options.keep_fp32);
    const std::vector<bool> is_observable = find_observable(graph_);
    std::set<ValueId> values;
    for (const Node& node : graph_.nodes) {
      if (node.op->as<ViewOp>() || !is_observable[node.outputs[0]]) continue;
      for (const ValueId output : node.outputs)
        if (lowered.values[output].storage == DType::f16) values.insert(output);
      if (Filters::of(graph_, node)) values.insert(node.inputs[0]);
    }
    return values;
  }

  /// Other samples may go further than these, so a value needs a margin.
  void find_near_range(std::map<ValueId, double>& peaks) {
    constexpr double kMargin = 8;
    const passes::FloatRange range = passes::FloatRange::of(DType::f16);
    for (const Node& node : graph_.nodes) {
      if (node.op->as<ViewOp>()) peaks[node.outputs[0]] = std::max(peaks[node.outputs[0]], peaks[node.inputs[0]]);
      double peak = 0;
      for (const auto* values : {&node.inputs, &node.outputs})
        for (const ValueId value : *values) peak = std::max(peak, peaks[value]);
      if (range.overflows(peak * kMargin))
        base_.near_range.push_back(
            {passes::name_of(node),
             fmt::format("its values reach {:.3g}, within 8x of float16's range or past it", peak)});
    }
  }

  const Job& job_;
  const Graph& graph_;
  const Uses uses_;
  Calibration base_;
  std::map<ValueId, Statistics> seen_;
  /// For the values that have an encoding of their own.
  std::map<ValueId, Readers> readers_;
  /// For the others: whose they have.
  std::map<ValueId, ValueId> sharers_;
};

}  // namespace

std::map<ValueId, std::string> find_unsuited(const Job& job, std::span<const Layer> layers) {
  constexpr int64_t kFewestChannels = 8;
  const Uses uses(job.graph);
  const bool device_has_8bit = job.device_has(DType::i8) || job.device_has(DType::f8e4m3);
  const std::vector<bool> is_observable = find_observable(job.graph);
  std::map<ValueId, std::string> reasons;
  for (const Layer& layer : layers) {
    const Shape& shape = job.graph.type(layer.input()).shape;
    const bool is_one_row = product(Shape(shape.begin() + 1, shape.end())) == shape[layer.filters.axis];
    const auto reason = [&]() -> std::optional<std::string> {
      for (const std::string& glob : job.options.keep_fp32)
        if (auto match = passes::match_layers(*layer.node, glob)) return match;
      if (job.precision() == Precision::automatic && !device_has_8bit) return "the device has no 8-bit arithmetic";
      if (!is_observable[layer.result()]) return "it runs in a branch or a loop, or only decides one";
      if (layer.filters.channels * layer.filters.groups < kFewestChannels)
        return fmt::format("its input has only {} channels, too few to gain from 8 bits",
                           shape[layer.filters.axis].text());
      if (is_one_row && uses.producer[layer.input()] >= 0 && !has_host(job.graph, uses, layer.input()))
        return "with one row for each sample, it would not repay a step to quantise its input";
      return {};
    }();
    if (reason) reasons[layer.result()] = *reason;
  }
  return reasons;
}

std::vector<Calibration> survey(const Job& job, std::span<const Layer> layers, const SampleSet& samples,
                                std::span<const CalibrationMethod> methods) {
  Survey survey(job, layers);
  survey.look(samples);
  return survey.fit(methods);
}

}  // namespace burnish::compress
