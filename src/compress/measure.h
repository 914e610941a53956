// Running graphs on samples, to look inside them or to measure their error.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "compress/sample_set.h"

namespace burnish::compress {

/// Puts a graph on the device, without tuning. It has the inputs of the one that is being built.
using Load = std::function<Engine(ir::Graph)>;

/// For each value, whether every call computes it once, so that it can be made an output.
std::vector<bool> find_observable(const ir::Graph& graph);

/// `graph` with `values` as its outputs. What it computes, and the types that it stores them in, stay as they are.
ir::Graph exposing(ir::Graph graph, std::span<const ir::ValueId> values);

/// Runs of `values` that are each small enough to be the outputs of one call at `sizes`.
std::vector<std::span<const ir::ValueId>> in_portions(const ir::Graph& graph, std::span<const ir::ValueId> values,
                                                      const ir::Bindings& sizes);

/// Shows `visit` each of `values` for every batch, as a contiguous host tensor.
void observe(const ir::Graph& graph, std::span<const ir::ValueId> values, const Load& load, const SampleSet& samples,
             const std::function<void(ir::ValueId, const Tensor&)>& visit, const ProgressCallback& progress = {});

/// The relative L2 error of one tensor over many samples.
class ErrorMeter {
 public:
  /// Counts the first `rows` along the first axis, as a sample each, if that axis has size `batch`. A NaN or an
  /// infinity that `expected` lacks, or another shape, makes the error infinite.
  void add(const Tensor& actual, const Tensor& expected, int64_t batch = 1, int64_t rows = 1);

  double error() const;
  /// What the error is unlikely to exceed on other samples of the kind: two standard errors more.
  double bound() const;

 private:
  struct Squares {
    double error = 0, signal = 0;
  };
  Squares total() const;

  std::vector<Squares> samples_;
};

/// The worst of a graph's outputs.
struct Accuracy {
  double error = 0, bound = 0;
};

/// Some samples, and what the FP32 graph gives for them.
class Reference {
 public:
  Reference(const Engine& engine, SampleSet samples);

  size_t size() const { return samples_.size(); }
  Accuracy measure(const Engine& engine) const;

 private:
  SampleSet samples_;
  /// By call.
  std::vector<std::vector<Tensor>> outputs_;
};

/// The least time of a few runs, in microseconds, of the steps that cover each layer.
std::map<std::string, double> time_layers(const Engine& engine, const SampleSet& samples);

}  // namespace burnish::compress
