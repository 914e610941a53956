#include "import/caffe/layer.h"

#include <cmath>

#include "base/message.h"
#include "ir/ops/movement.h"

namespace burnish::caffe {

Value Layer::bottom(size_t index) {
  if (index >= bottoms_.size()) fail("it has {} bottom(s), but needs {}", bottoms_.size(), index + 1);
  bottoms_read_ = std::max(bottoms_read_, index + 1);
  return bottoms_[index];
}

Value Layer::bottom_of_rank(int least, int most) {
  const Value x = bottom();
  if (x.rank() < least || x.rank() > most) {
    fail("its bottom is {}, but must have at {} {} axes", ir::shape_text(x.shape()),
         x.rank() < least ? "least" : "most", x.rank() < least ? least : most);
  }
  return x;
}

std::vector<Value> Layer::bottoms() {
  bottom(std::max<size_t>(bottoms_.size(), 1) - 1);
  return bottoms_;
}

Value Layer::blob(const ir::Shape& shape, Spread spread) {
  if (!ir::is_constant(shape)) {
    fail("its weights would be {}, which depends on a dynamic axis; give the inputs fixed shapes",
         ir::shape_text(shape));
  }
  const int index = blobs_read_++;
  return builder_.constant(supply_.take(spec_, index, ir::to_sizes(shape), spread), blob_name(spec_.name(), index));
}

void Layer::check_all_read() const {
  if (bottoms_read_ < bottoms_.size()) fail("it has {} bottoms, but takes {}", bottoms_.size(), bottoms_read_);
  supply_.require_at_most(spec_, blobs_read_);
}

Spread spread_for(const ir::Dim& terms) {
  const float limit = terms.is_constant() ? std::sqrt(6 / static_cast<float>(terms.value())) : 1;
  return {-limit, limit};
}

ir::Shape dims(Value x, int64_t first, int64_t end) {
  const ir::Shape shape = x.shape();
  return {shape.begin() + first, shape.begin() + end};
}

Value merge_axes(Value x, int64_t first, int64_t end) {
  ir::Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + end), ir::product(dims(x, first, end)));
  return reshape(x, shape);
}

Value concat(const std::vector<Value>& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : add_node(ir::Concat(axis), parts);
}

int64_t positive(int64_t value, std::string_view name) {
  if (value < 1) fail("its {} must be given, and be at least 1", name);
  return value;
}

Sizes WindowSetting::for_axes(int axes, std::optional<int64_t> fallback) const {
  Sizes result = values;
  if (height || width) {
    if (!values.empty()) fail("its {} is given both for all axes and by height and width", name);
    if (axes != 2) fail("its {} is given by height and width, but its bottom has {} spatial axes", name, axes);
    // Caffe takes a missing one as 0, which only padding can be.
    result = {height.value_or(0), width.value_or(0)};
  }
  if (result.empty()) result = {fallback.value_or(0)};
  if (result.size() == 1) result.resize(axes, result[0]);
  if (std::ssize(result) != axes) fail("its {} has {} values for {} spatial axes", name, result.size(), axes);
  if (fallback != 0) positive(std::ranges::min(result), name);
  return result;
}

}  // namespace burnish::caffe
