// What a caller needs around an engine that was built with `BuildOptions::frames`.
#pragma once

#include "burnish/engine.h"

namespace burnish {

/// The keys under which such an engine's metadata holds the `input`, `format` and `recipe` of its `Frames`.
inline constexpr const char* kFrameInputKey = "frame_input";
inline constexpr const char* kFrameFormatKey = "frame_format";
inline constexpr const char* kFrameRecipeKey = "frame_recipe";

/// A batch of one frame in the caller's memory, whose rows start `pitch` bytes apart.
BURNISH_API Tensor frame_view(const void* data, ImageRecipe::Size size, int64_t channels, int64_t pitch,
                              Device device = {});

/// What `decode_image` gave, as a batch of one frame of that format.
BURNISH_API Tensor as_frame(const Tensor& image, std::string_view format);

/// Takes a position in the network's input back to the frame: `x * scale_x + offset_x`, and likewise for y.
struct FrameMapping {
  double scale_x, scale_y, offset_x, offset_y;
};

BURNISH_API FrameMapping frame_mapping(const Engine& engine, ImageRecipe::Size frame);

}  // namespace burnish
