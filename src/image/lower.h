// A recipe as core operators.
#pragma once

#include "image/geometry.h"
#include "import/lower/emitter.h"

namespace burnish::image {

/// Does what `preprocess` does, to u8 `frames` [N, H, W, 3 or 4], and gives [N, C, H, W] or [N, H, W, C] of `dtype`.
ir::ValueId lower_recipe(const lower::Emitter& emitter, ir::ValueId frames, bool blue_first, const ImageRecipe& recipe,
                         const Layout& layout, DType dtype);

}  // namespace burnish::image
