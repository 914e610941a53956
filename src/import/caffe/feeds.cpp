#include "import/caffe/feeds.h"

#include <algorithm>

#include "base/message.h"

namespace burnish::caffe {
namespace {

/// The images that a layer gives. A size that it does not state is 0.
struct Images {
  double scale = 1;
  std::vector<double> mean;
  int64_t crop = 0;
  /// Before the crop.
  int64_t height = 0, width = 0;
  int64_t channels = 0;
  /// Why no recipe does what the layer does, if none does.
  std::string obstacle;
};

const proto::Data& data_of(const proto::Layer& layer) {
  if (layer.has_image_data_param()) return layer.image_data_param();
  return layer.has_window_data_param() ? layer.window_data_param() : layer.data_param();
}

/// The name is relative to wherever training ran, so the file is looked for only in the prototxt's folder.
void add_mean_file(const std::filesystem::path& name, const std::filesystem::path& folder, Images& images) {
  const std::filesystem::path relative = name.lexically_normal();
  const bool inside = relative.is_relative() && *relative.begin() != "..";
  std::error_code unreadable;
  const auto path =
      folder / (inside && std::filesystem::exists(folder / relative, unreadable) ? relative : name.filename());
  if (!std::filesystem::is_regular_file(path, unreadable)) {
    images.obstacle = fmt::format("its mean_file '{}' is not beside the prototxt", name.filename().string());
    return;
  }
  const MeanImage mean = read_mean_image(path);
  images.mean = mean.channels;
  images.channels = std::ssize(mean.channels);
  // Caffe insists that the images are of the mean's size.
  images.height = mean.height;
  images.width = mean.width;
}

void add_resize(const proto::Transform::Resize& resize, Images& images) {
  if (resize.resize_mode() != proto::Transform::Resize::WARP) {
    images.obstacle = "its resize_mode is not WARP";
    return;
  }
  images.height = resize.height();
  images.width = resize.width();
}

Images images_of(const NetLayer& layer, const Net& net) {
  const proto::Transform& transform = layer.spec.transform_param();
  const proto::Data& data = data_of(layer.spec);
  Images images{.scale = transform.has_scale() ? transform.scale() : data.scale(),
                .mean = {transform.mean_value().begin(), transform.mean_value().end()},
                .crop = transform.has_crop_size() ? transform.crop_size() : data.crop_size(),
                .height = data.new_height(),
                .width = data.new_width()};
  if (layer.spec.has_image_data_param()) images.channels = data.is_color() ? 3 : 1;
  if (transform.force_color() || images.mean.size() == 3) images.channels = 3;
  if (transform.force_gray()) images.channels = 1;
  if (images.mean.size() == 2 || images.mean.size() > 3) images.obstacle = "it has neither 1 nor 3 mean_value";
  if (transform.has_resize_param()) add_resize(transform.resize_param(), images);

  const std::string& mean_file = transform.has_mean_file() ? transform.mean_file() : data.mean_file();
  if (!mean_file.empty() && !images.mean.empty()) fail("it has both mean_file and mean_value");
  if (!mean_file.empty()) add_mean_file(mean_file, net.file.path.parent_path(), images);
  for (const UnknownField& field : layer.unknown) {
    if (!field.owner.starts_with(proto::Transform::descriptor()->full_name())) continue;
    images.obstacle = fmt::format("the field '{}' on line {} is not understood", field.name, field.line);
  }
  return images;
}

/// Caffe subtracts the mean and then scales, and a recipe does so the other way round.
std::string recipe_text(const Images& images) {
  std::string text = fmt::format("bgr scale={}", images.scale);
  if (!images.mean.empty()) {
    text += " mean=" + join(images.mean, ",", [&](double mean) { return fmt::format("{}", mean * images.scale); });
  }
  if (images.height > 0 && images.width > 0) {
    text += fmt::format(" resize={}x{}", images.height, images.width);
  } else if (images.crop > 0) {
    text += " resize=auto";
  }
  return images.crop > 0 ? text + fmt::format(" crop={}", images.crop) : text;
}

/// The channels that the weights of a convolution on `top` are for, or else those of a colour image.
int64_t expected_channels(Top top, const Net& net, const Weights& weights) {
  for (const NetLayer& layer : net.layers) {
    if (!weights.file || layer.spec.type() != "Convolution" || std::ranges::count(layer.bottoms, top) == 0) continue;
    const auto stored = weights.file->layers.find(layer.spec.name());
    if (stored == weights.file->layers.end() || stored->second[0].rank() != 4) continue;
    return (ir::Dim(stored->second[0].shape()[1]) * layer.spec.convolution_param().group()).value();
  }
  return 3;
}

/// One entry serves all the tops, or there is one for each.
template <class Entries>
auto entry_for(const Entries& entries, Top top, const proto::Layer& layer) {
  if (entries.size() != 1 && entries.size() != layer.top_size()) {
    fail("it gives {} shapes for {} top(s)", entries.size(), layer.top_size());
  }
  return entries[entries.size() == 1 ? 0 : top.index];
}

std::optional<Sizes> stated_shape(Top top, const proto::Layer& layer) {
  const proto::DummyData& dummy = layer.dummy_data_param();
  const auto& shapes = layer.has_input_param() ? layer.input_param().shape() : dummy.shape();
  if (!shapes.empty()) {
    const proto::Shape shape = entry_for(shapes, top, layer);
    return Sizes(shape.dim().begin(), shape.dim().end());
  }
  if (!dummy.num().empty()) {
    return Sizes{entry_for(dummy.num(), top, layer), entry_for(dummy.channels(), top, layer),
                 entry_for(dummy.height(), top, layer), entry_for(dummy.width(), top, layer)};
  }
  if (!layer.has_memory_data_param() || top.index > 0) return {};
  const proto::MemoryData& memory = layer.memory_data_param();
  return Sizes{memory.batch_size(), memory.channels(), memory.height(), memory.width()};
}

std::optional<Sizes> image_shape(const Images& images, int64_t channels) {
  const int64_t height = images.crop > 0 ? images.crop : images.height;
  const int64_t width = images.crop > 0 ? images.crop : images.width;
  if (height == 0 || width == 0) return {};
  return Sizes{1, images.channels > 0 ? images.channels : channels, height, width};
}

bool has_transform(const proto::Layer& layer) {
  const proto::Data& data = data_of(layer);
  return layer.has_transform_param() || layer.has_image_data_param() || data.has_scale() || data.has_mean_file() ||
         data.has_crop_size();
}

}  // namespace

Feeds::Feeds(const Net& net, const Weights& weights) {
  // Which axes count steps, streams or both cannot be told from a recurrent network's inputs.
  const bool has_batch =
      std::ranges::none_of(net.layers, [](const NetLayer& layer) { return layer.spec.has_recurrent_param(); });
  std::optional<int64_t> batch;
  const auto add = [&](Top top, const NetLayer& layer) {
    std::optional<Sizes> sizes = stated_shape(top, layer.spec);
    if (top.index == 0 && has_transform(layer.spec)) {
      const Images images = images_of(layer, net);
      if (!sizes) sizes = image_shape(images, expected_channels(top, net, weights));
      if (!images.obstacle.empty()) {
        log_message(LogLevel::warning,
                    "{}: {}, so images will need a recipe (--preprocess caffe, with --mean and so on)",
                    net.place(layer), images.obstacle);
      } else if (inputs.empty()) {
        recipe = recipe_text(images);
      }
    }
    importer::Input& input =
        inputs.emplace_back(importer::Input{.name = net.name(top), .has_shape = sizes.has_value()});
    if (!sizes) return;
    // An input that starts with another size than the first input, such as a list of regions, is not a batch.
    const bool batched = has_batch && sizes->size() > 1 && (*sizes)[0] == batch.value_or((*sizes)[0]);
    if (batched) batch = (*sizes)[0];
    if (std::any_of(sizes->begin() + (batched ? 1 : 0), sizes->end(), [](int64_t size) { return size < 1; })) {
      fail("the shape {} of '{}' has a size below 1", shape_text(*sizes), input.name);
    }
    input.type = {DType::f32, ir::to_shape(*sizes)};
    if (batched) input.type.shape[0] = ir::Dim::symbol("batch");
  };
  for (const Top top : net.inputs) {
    const NetLayer& layer = net.layers[top.layer];
    naming_errors([&] { return net.place(layer); }, [&] { add(top, layer); });
  }
}

}  // namespace burnish::caffe
