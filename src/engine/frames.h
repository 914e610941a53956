// `BuildOptions::frames`: puts an image recipe in front of one of a network's inputs.
#pragma once

#include "engine/shapes.h"
#include "image/geometry.h"

namespace burnish::engine {

class FrameInput {
 public:
  /// Comes before importing. It adds the frames' sizes to `choice`, and gives the input the size that the recipe makes.
  /// In `metadata`, what the engine takes replaces the image recipe, so that nobody applies that again.
  FrameInput(const std::vector<importer::Input>& inputs, Frames frames, ShapeChoice& choice, Metadata& metadata);

  /// Makes the imported graph's input take frames.
  void prepend_to(ir::Graph& graph) const;

 private:
  void choose_shapes(ShapeChoice& choice);
  void describe(Metadata& metadata) const;

  Frames frames_;
  importer::Input input_;
  image::Layout layout_{};
  std::array<ir::Dim, 2> size_;
};

}  // namespace burnish::engine
