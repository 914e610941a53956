#include "cpu/copy.h"

#include "cpu/layout.h"
#include "cpu/onednn.h"

namespace burnish::cpu {

Kernel copy_kernel(const Place& from, const Place& to) {
  const auto is_packed_f32 = [](const Place& place) {
    return place.dtype == DType::f32 && is_dense(place.at, order_of(place.at));
  };
  if (is_packed_f32(from) && is_packed_f32(to) && from.rank() <= onednn::kMaxRank &&
      !is_dense(from.at, order_of(to.at)))
    return onednn::reorder(dense(from.shape(), order_of(from.at)), dense(to.shape(), order_of(to.at)));
  return [from, to](void* const* addresses) { to.tensor(addresses[1]).copy_from(from.tensor(addresses[0])); };
}

}  // namespace burnish::cpu
