#include "ir/ops/select_boxes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "base/message.h"
#include "base/parallel.h"
#include "ir/ops/checks.h"
#include "ir/scalar.h"

namespace burnish::ir {
namespace {

using TableRow = std::array<int64_t, SelectBoxes::kColumns>;

template <class T>
struct Scored {
  T score;
  int64_t box;
};

/// Few scores pass, so they are first counted in groups, which vectorises.
template <class T>
void find_passing(std::span<const T> scores, const T* least, std::vector<Scored<T>>& passing) {
  constexpr int64_t kGroup = 64;
  const T limit = least ? *least : 0;
  const int64_t size = std::ssize(scores);
  passing.clear();
  for (int64_t first = 0; first < size; first += kGroup) {
    if (least && first + kGroup <= size) {
      int hits = 0;
#pragma GCC unroll 16
      for (int64_t i = 0; i < kGroup; ++i) hits += scores[first + i] > limit;
      if (hits == 0) continue;
    }
    std::array<Scored<T>, kGroup> found;
    int64_t count = 0;
    for (int64_t i = first; i < std::min(first + kGroup, size); ++i) {
      found[count] = {scores[i], i};
      count += !least || scores[i] > limit;
    }
    passing.insert(passing.end(), found.begin(), found.begin() + count);
  }
}

/// Sorts about the `wanted` best of `rest` to its front, and gives those. The limit may come long before the end, and a
/// cut that is guessed from a sample takes one pass to make.
template <class T>
std::span<Scored<T>> sort_best(std::span<Scored<T>> rest, int64_t wanted) {
  constexpr int64_t kSample = 128;
  const auto is_better = [](const Scored<T>& a, const Scored<T>& b) {
    return scalar::ranks_before(a.score, a.box, b.score, b.box, true);
  };
  if (const int64_t size = std::ssize(rest); size > 2 * std::max(wanted, kSample)) {
    std::array<Scored<T>, kSample> sample;
    for (int64_t i = 0; i < kSample; ++i) sample[i] = rest[i * size / kSample];
    const auto cut = sample.begin() + wanted * kSample / size + 1;
    std::nth_element(sample.begin(), cut, sample.end(), is_better);
    const auto is_before_cut = [&](const Scored<T>& a) { return !(a.score < cut->score) && is_better(a, *cut); };
    rest = {rest.begin(), std::partition(rest.begin(), rest.end(), is_before_cut)};
  }
  std::sort(rest.begin(), rest.end(), is_better);
  return rest;
}

template <class T>
std::array<T, 4> corners_of(const T* box, BoxForm form) {
  if (form == BoxForm::ordered) return {box[0], box[1], box[2], box[3]};
  if (form == BoxForm::centred)
    return {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
  return {scalar::min(box[0], box[2]), scalar::min(box[1], box[3]), scalar::max(box[0], box[2]),
          scalar::max(box[1], box[3])};
}

/// The boxes that a list has kept, coordinate by coordinate, so that a new box meets several at once.
template <class T>
class KeptBoxes {
 public:
  void clear() { groups_.clear(), size_ = 0; }

  void add(const std::array<T, 4>& box, int32_t label) {
    if (size_ % kGroup == 0) groups_.emplace_back();
    for (int i = 0; i < 4; ++i) groups_.back().corners[i][size_ % kGroup] = box[i];
    groups_.back().labels[size_++ % kGroup] = label;
  }

  bool hides(const std::array<T, 4>& box, int32_t label, T threshold) const {
    for (const Group& group : groups_) {
      const auto &left = group.corners[0], &top = group.corners[1], &right = group.corners[2],
                 &bottom = group.corners[3];
      // Only boxes that touch can overlap by more than a threshold, which is not negative.
      std::array<int32_t, kGroup> touches;
      int32_t any = 0;
#pragma omp simd reduction(| : any)
      for (int i = 0; i < kGroup; ++i) {
        touches[i] = (left[i] < box[2]) & (box[0] < right[i]) & (top[i] < box[3]) & (box[1] < bottom[i]) &
                     (group.labels[i] == label);
        any |= touches[i];
      }
      for (int i = 0; any && i < kGroup; ++i) {
        if (!touches[i]) continue;
        const T better[] = {left[i], top[i], right[i], bottom[i]};
        if (scalar::box_overlap(better, box.data(), T(0)) > threshold) return true;
      }
    }
    return false;
  }

 private:
  static constexpr int kGroup = 16;
  /// An unused place holds a box with no area, which hides nothing.
  struct Group {
    std::array<std::array<T, kGroup>, 4> corners{};
    std::array<int32_t, kGroup> labels{};
  };
  std::vector<Group> groups_;
  int64_t size_ = 0;
};

/// The boxes that each list keeps.
template <class T>
std::vector<std::vector<int64_t>> select(const SelectBoxes& op, std::span<const Tensor> inputs, DType dtype) {
  const Tensor boxes = inputs[op.kBoxes].to(dtype), scores = inputs[op.kScores].to(dtype);
  const Tensor least = op.has_least ? inputs[op.kLeast].to(dtype) : Tensor();
  const int64_t lists = scores.shape()[1], size = scores.shape()[2];
  const int64_t most = std::min(*inputs[op.kMost].data<int64_t>(), op.room[0].value());
  const int64_t real = std::clamp<int64_t>(*inputs[op.kReal].data<int64_t>(), 0, size);
  const int64_t* labels = op.has_labels ? inputs.back().data<int64_t>() : nullptr;
  std::vector<std::vector<int64_t>> chosen(scores.shape()[0] * lists);
  parallel_ranges(std::ssize(chosen), size, [&](int64_t begin, int64_t end) {
    std::vector<Scored<T>> passing;
    KeptBoxes<T> kept;
    for (int64_t list = begin; list < end; ++list) {
      find_passing<T>({scores.data<T>() + list * size, static_cast<size_t>(real)},
                      op.has_least ? least.data<T>() : nullptr, passing);
      kept.clear();
      const int64_t candidates = std::min(op.candidates, std::ssize(passing));
      for (int64_t seen = 0, sorted = 0; seen < candidates && std::ssize(chosen[list]) < most; ++seen) {
        if (seen == sorted) sorted += std::ssize(sort_best(std::span(passing).subspan(seen), std::max(most, seen)));
        const int64_t place = passing[seen].box, at = list / lists * size + place;
        const std::array<T, 4> box = corners_of(boxes.data<T>() + 4 * at, op.form);
        const auto label = static_cast<int32_t>(labels ? labels[at] : 0);
        if (kept.hides(box, label, static_cast<T>(op.threshold))) continue;
        kept.add(box, label);
        chosen[list].push_back(place);
      }
    }
  });
  return chosen;
}

}  // namespace

std::vector<Attribute> SelectBoxes::attributes() {
  static constexpr std::string_view kForms[] = {"ordered", "corners", "centred"};
  return {{"room", &room},
          {"threshold", &threshold},
          {"form", Choice(&form, kForms)},
          {"candidates", &candidates},
          {"has_least", &has_least},
          {"has_labels", &has_labels}};
}

std::vector<TensorType> SelectBoxes::infer(std::span<const TensorType> inputs) const {
  require_input_count(inputs, size_t{kLeast} + has_least + has_labels);
  require_entry_count("the room", room.size(), 1);
  require_not_negative("the room", room);
  if (!(threshold >= 0 && threshold <= 1)) fail("the threshold is {}, but must be from 0 to 1", threshold);
  if (candidates < 0) fail("the number of candidates is {}, but must not be negative", candidates);
  require_float(inputs[kBoxes]);
  require_float(inputs[kScores]);
  const auto has_shape = [](const TensorType& input, const Shape& shape) {
    return std::ranges::equal(input.shape, shape, std::not_fn(known_different));
  };
  const Shape& lists = inputs[kScores].shape;
  if (lists.size() != 3 || !has_shape(inputs[kBoxes], {lists[0], lists[2], 4}))
    fail("expected boxes [B, N, 4] and scores [B, C, N], but got {} and {}", shape_text(inputs[kBoxes].shape),
         shape_text(lists));
  if (const TensorType number{DType::i64, {}}; inputs[kMost] != number || inputs[kReal] != number)
    fail("the most to keep and the number of real boxes must be int64 scalars");
  if (has_least && (!is_float(inputs[kLeast].dtype) || inputs[kLeast].rank() != 0))
    fail("the score threshold must be a float scalar");
  if (has_labels && (inputs.back().dtype != DType::i64 || !has_shape(inputs.back(), {lists[0], lists[2]})))
    fail("the labels must be int64 [B, N], but are {} {}", to_string(inputs.back().dtype),
         shape_text(inputs.back().shape));
  return {{DType::i64, {lists[0] * lists[1] * room[0] + 1, int64_t{kColumns}}}};
}

int64_t SelectBoxes::list_kept(std::span<const Tensor> inputs, const Tensor& table) const {
  const bool is_double = std::ranges::count(inputs, DType::f64, &Tensor::dtype) > 0;
  const auto chosen = is_double ? select<double>(*this, inputs, DType::f64) : select<float>(*this, inputs, DType::f32);
  const int64_t lists = inputs[kScores].shape()[1];
  int64_t count = 0;
  for (const std::vector<int64_t>& list : chosen) count += std::ssize(list);
  auto* row = table.data<TableRow>();
  *row = {};
  for (int64_t list = 0; list < std::ssize(chosen); ++list)
    for (const int64_t box : chosen[list]) *row++ = {list / lists, list % lists, box, count};
  return count;
}

void SelectBoxes::evaluate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const int64_t count = list_kept(inputs, outputs[0]);
  std::fill_n(outputs[0].data<TableRow>() + count, outputs[0].shape()[0] - count, TableRow{0, 0, 0, count});
}

}  // namespace burnish::ir
