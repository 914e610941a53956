#pragma once

#include <cstdio>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "burnish/engine.h"
#include "ir/graph.h"

namespace burnish::compress {

/// The advice in an error about missing or useless samples.
inline constexpr std::string_view kWhatToSupply =
    "supply real inputs, such as 100 from the training data, with calibration= or --calibrate";

/// A user's samples, read once, checked, and kept in a temporary file. Batches are cut into rows where the model allows
/// it, and those are sorted by their hashes, without repeats. So nothing that is computed from a set depends on the
/// order or the batch size that they came in, and any run of it is a random choice. Copies share the file.
class SampleSet {
 public:
  /// The inputs of one call. Only the first `rows` of its batch are new, and the rest repeat them.
  using Visit = std::function<void(std::span<const Tensor> inputs, int64_t rows)>;

  /// `inputs` describes those of `graph`. Throws if there is no sample, or one has NaN or does not suit the graph.
  SampleSet(const Samples& samples, const ir::Graph& graph, std::vector<TensorInfo> inputs);

  size_t size() const { return records_.size(); }
  /// Up to `count` of them.
  SampleSet part(size_t first, size_t count) const;
  std::string digest() const;
  /// Whether no sample has more to it than one number for each input, as a placeholder of ones has.
  bool is_constant() const;
  /// The sizes of the graph's symbols in the first call.
  ir::Bindings sizes() const;

  /// In the smallest batches that the model takes or, if `as_tuned`, in those that it is tuned for.
  void for_each(const Visit& visit, bool as_tuned = false) const;

 private:
  struct Record {
    std::string digest;
    std::vector<Sizes> shapes;
    int64_t offset;
    bool is_uniform;
  };

  void add_batch(std::span<const Tensor> batch);
  void add(std::span<const Tensor> tensors);
  Tensor conformed(const Tensor& given, const TensorInfo& input) const;
  int64_t batch_size(bool as_tuned) const;

  std::vector<TensorInfo> inputs_;
  bool has_rows_;
  std::shared_ptr<std::FILE> file_;
  std::vector<Record> records_;
};

}  // namespace burnish::compress
