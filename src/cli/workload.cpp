#include "workload.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "messages.h"

namespace burnish::cli {

Engine engine_to_time(const Model& model) { return model.engine(model.is_engine() ? Shapes() : model.shapes()); }

std::vector<Sizes> shapes_to_time(const Engine& engine, const Shapes& chosen, std::string_view option) {
  std::vector<Sizes> shapes;
  for (const TensorInfo& input : engine.inputs()) {
    if (chosen.contains(input.name)) {
      shapes.push_back(chosen.at(input.name).opt);
      continue;
    }
    Sizes& shape = shapes.emplace_back();
    for (const Axis& axis : input.shape) {
      if (!axis.size) {
        fail<UsageError>("input '{}' is {}; choose a size with {}", input.name, to_string(input),
                         fmt::format(fmt::runtime(option), input.name));
      }
      shape.push_back(*axis.size);
    }
  }
  return shapes;
}

std::vector<Tensor> random_inputs(const Engine& engine, const std::vector<Sizes>& shapes) {
  // A shape that the engine refuses may be too large to fill.
  Context(engine).output_shapes(shapes);
  std::mt19937 generator;
  std::normal_distribution<float> normal;
  std::vector<Tensor> inputs;
  for (const TensorInfo& info : engine.inputs()) {
    const Tensor values(DType::f32, shapes[inputs.size()]);
    std::generate_n(values.data<float>(), values.count(),
                    [&] { return is_float(info.dtype) ? normal(generator) : static_cast<float>(generator() % 2); });
    inputs.push_back(values.to(info.dtype));
  }
  return inputs;
}

Workload::Workload(const Engine& engine, const std::vector<Tensor>& host_inputs) : context(engine) {
  for (const Tensor& input : host_inputs) inputs.push_back(context.to_device(input));
  const std::vector<Tensor> results = context.run(inputs);
  if (engine.buffers().size() == results.size()) {
    for (const Tensor& output : results) outputs.push_back(context.to_device(output));
    return;
  }
  std::vector<Sizes> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &Tensor::shape);
  for (const Sizes& shape : context.output_shapes(shapes))
    outputs.push_back(context.allocate(engine.buffers()[outputs.size()].dtype, shape));
}

double Workload::time(size_t calls) const {
  const Stopwatch stopwatch;
  for (size_t i = 0; i < calls; ++i) context.enqueue(inputs, outputs, nullptr);
  context.synchronize();
  return stopwatch.seconds();
}

double percentile(std::vector<double>& samples, size_t percent) {
  const size_t rank = std::max<size_t>((samples.size() * percent + 99) / 100, 1);
  std::ranges::nth_element(samples, samples.begin() + (rank - 1));
  return samples[rank - 1];
}

double mean(const std::vector<double>& samples) { return std::reduce(samples.begin(), samples.end()) / samples.size(); }

}  // namespace burnish::cli
