// Photos in, network inputs out.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "burnish/network.h"
#include "burnish/tensor.h"

namespace burnish {

/// Whether `bytes` begin as a JPEG or PNG file does. The first 8 are enough.
BURNISH_API bool is_image(std::string_view bytes);

/// Decodes a JPEG or PNG file to uint8 RGB, height x width x 3, turned upright as its EXIF data says. Alpha is dropped.
BURNISH_API Tensor decode_image(std::string_view bytes);
BURNISH_API Tensor read_image(const std::filesystem::path& path);

/// How an image becomes a network's input: resize, crop the centre, order the channels, and then
/// `(pixel * scale - mean) / std` with pixels in 0-255.
struct BURNISH_API ImageRecipe {
  enum class Fit {
    short_side,  ///< Keeps the proportions, with the short side `resize.height` long.
    stretch,     ///< Becomes exactly `resize`.
    letterbox,   ///< Keeps the proportions, centred on a grey canvas of size `resize`.
  };
  /// Zero means not given.
  struct Size {
    int64_t height = 0, width = 0;
    explicit operator bool() const { return height > 0; }
    bool operator==(const Size&) const = default;
  };

  Fit fit = Fit::stretch;
  /// Defaults to the size of the crop, with a margin of 256/224 for `short_side`.
  Size resize;
  /// Defaults to the size of the network's input. Where that is free and `resize` is not given either, the result is
  /// 224x224 for `short_side`, 640x640 for `letterbox`, and the image's own size for `stretch`.
  Size crop;
  /// Pillow's bilinear filter, which widens as the image shrinks, and not OpenCV's, which always takes two samples.
  bool antialias = false;
  bool bgr = false;
  double scale = 1;
  /// One value, or one for each channel in the network's order.
  std::vector<double> mean = {0}, std = {1};

  /// Reads "torchvision", "caffe" or "yolo", settings, or a preset and then settings: "caffe resize=256x256 crop=227".
  static ImageRecipe parse(std::string_view text);
  /// Changes one setting: resize=N|HxW|auto, crop=N|HxW, letterbox[=N|HxW], filter=pillow|opencv, bgr, rgb, scale=X,
  /// mean=X[,X,X] or std=X[,X,X]. A number may be a fraction, such as 1/255. The mean may also name a Caffe
  /// `.binaryproto`, whose channels are then averaged.
  void set(std::string_view name, std::string_view value = {});

  bool operator==(const ImageRecipe&) const = default;
};

/// The text that `ImageRecipe::parse` reads.
BURNISH_API std::string to_string(const ImageRecipe& recipe);

/// The key under which an engine's metadata holds its recipe.
inline constexpr const char* kImageRecipeKey = "image_recipe";

/// Turns `image`, as `decode_image` gives it, into a batch of one for an input of that type and shape. The shape is
/// NCHW, NHWC, CHW or HWC, with one channel (grey) or three, and -1 where a size is free.
BURNISH_API Tensor preprocess(const Tensor& image, const ImageRecipe& recipe, DType dtype,
                              std::span<const int64_t> shape);
/// The same for a network's input.
BURNISH_API Tensor image_input(const Tensor& image, const ImageRecipe& recipe, const TensorInfo& input);

/// Whether the name ends in .jpg, .jpeg or .png, in either case.
BURNISH_API bool is_named_as_image(const std::filesystem::path& path);
/// Those files in a folder and the folders below it, sorted, but for hidden ones. Throws if there are none.
BURNISH_API std::vector<std::filesystem::path> find_images(const std::filesystem::path& folder);

}  // namespace burnish
