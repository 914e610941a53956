#include "burnish/samples.h"

#include <algorithm>
#include <random>

#include "base/message.h"
#include "burnish/frames.h"
#include "burnish/npy.h"
#include "image/folder.h"

namespace burnish {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> list_samples(const fs::path& path) {
  if (!fs::is_directory(path)) return {path};
  const auto is_sample = [](const fs::path& file) { return is_named_as_image(file) || file.extension() == ".npy"; };
  return find_files(path, is_sample, ".jpg, .jpeg, .png or .npy");
}

/// Each input's files.
std::vector<std::vector<fs::path>> list_inputs(const fs::path& path, const std::vector<TensorInfo>& inputs) {
  if (!fs::exists(path)) fail("there are no samples at '{}': no such file or folder", path.string());
  if (inputs.size() == 1) return {list_samples(path)};
  std::vector<std::vector<fs::path>> files;
  for (const TensorInfo& input : inputs) {
    const fs::path folder = path / input.name, array = path / (input.name + ".npy");
    if (!fs::is_directory(folder) && !fs::exists(array))
      fail("the model has {} inputs, so '{}' must hold a folder or a .npy file for each, but has none named '{}'",
           inputs.size(), path.string(), input.name);
    if (files.emplace_back(list_samples(fs::is_directory(folder) ? folder : array)).size() != files[0].size())
      fail("'{}' has {} files for input '{}', but {} for '{}'", path.string(), files[0].size(), inputs[0].name,
           files.back().size(), input.name);
  }
  return files;
}

using Prepare = std::function<Tensor(const Tensor& image, TensorInfo input)>;

Samples read_files(fs::path path, Prepare prepare) {
  return [path = std::move(path), prepare = std::move(prepare)](const std::vector<TensorInfo>& inputs,
                                                                const BatchConsumer& consume) {
    const std::vector<std::vector<fs::path>> files = list_inputs(path, inputs);
    const auto read = [&](size_t index) {
      std::vector<Tensor> batch;
      for (size_t i = 0; i < inputs.size(); ++i) {
        const fs::path& file = files[i][index];
        batch.push_back(is_named_as_image(file) ? prepare(read_image(file), inputs[i]) : read_npy(file));
      }
      consume(batch);
    };
    for (size_t index = 0; !files.empty() && index < files[0].size(); ++index)
      naming_errors([&] { return files[0][index].string(); }, [&] { read(index); });
  };
}

}  // namespace

Samples samples_of(std::vector<std::vector<Tensor>> batches) {
  return [batches = std::move(batches)](const std::vector<TensorInfo>&, const BatchConsumer& consume) {
    for (const std::vector<Tensor>& batch : batches) consume(batch);
  };
}

Samples samples_in(fs::path path, std::optional<ImageRecipe> recipe) {
  return read_files(std::move(path), [recipe = std::move(recipe)](const Tensor& image, TensorInfo input) {
    if (!recipe) fail("it is an image, which needs a recipe to preprocess it: torchvision, caffe or yolo");
    if (input.shape.size() == 4) input.shape[0] = {.size = 1};
    return image_input(image, *recipe, input);
  });
}

Samples samples_in(fs::path path, const Frames& frames) {
  return read_files(std::move(path), [frames](const Tensor& image, const TensorInfo&) {
    const Sizes shape{frames.size.opt.at(0), frames.size.opt.at(1), 3};
    return as_frame(preprocess(image, {}, DType::u8, shape), frames.format);
  });
}

Samples random_samples() {
  return [](const std::vector<TensorInfo>& inputs, const BatchConsumer& consume) {
    std::mt19937 generator;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same every time
    std::normal_distribution<float> normal;
    std::vector<Tensor> batch;
    for (const TensorInfo& input : inputs) {
      Sizes shape;
      for (const Axis& axis : input.shape) {
        if (!axis.size) fail("input '{}' is {}, so random samples need a shape for it", input.name, to_string(input));
        shape.push_back(*axis.size);
      }
      const Tensor values(DType::f32, shape);
      std::generate_n(values.data<float>(), values.count(),
                      [&] { return is_float(input.dtype) ? normal(generator) : static_cast<float>(generator() % 2); });
      batch.push_back(values.to(input.dtype));
    }
    consume(batch);
  };
}

}  // namespace burnish
