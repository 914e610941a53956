#include "cpu/copy.h"

#include "cpu/layout.h"
#include "cpu/onednn.h"

namespace burnish::cpu {

Kernel copy_kernel(const Place& from, const Place& to) {
  const auto is_packed = [](const Place& place) {
    return onednn::can_reorder(place.dtype) && is_dense(place.at, order_of(place.at));
  };
  if (is_packed(from) && is_packed(to) && from.rank() <= onednn::kMaxRank && !is_dense(from.at, order_of(to.at)))
    return onednn::reorder(from, to);
  return [from, to](void* const* addresses) { to.tensor(addresses[1]).copy_from(from.tensor(addresses[0])); };
}

}  // namespace burnish::cpu
