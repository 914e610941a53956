// TopK, in the passes that kernels/ranking.cuh describes, and the suppression of boxes.
#include <bit>
#include <cmath>

#include "base/message.h"
#include "cuda/kernel_builder.h"
#include "cuda/tactics/shortlist.h"

namespace burnish::cuda {
namespace {

/// Up to this many of a row are picked out one by one, by lanes that each hold up to `kMostHeld`.
constexpr int64_t kFew = 16, kMostHeld = 16;
/// The most that a block sorts, and the most runs that one pass merges.
constexpr int64_t kMostSorted = 1024, kMostWays = 16;

int64_t power_of_two(int64_t size, int64_t least, int64_t most) {
  return std::clamp(static_cast<int64_t>(std::bit_ceil<uint64_t>(size)), least, most);
}

Operand scratch(DType dtype, int64_t count, bool varies) { return new_operand(dtype, {count}, varies ? 1 : 0); }

/// Room for `count` entries made from `x`.
Operand entries_of(const Operand& x, int64_t count, bool varies) {
  if (x.shape.back() > INT32_MAX) fail("a GPU cannot rank a row of {} elements", x.shape.back());
  return scratch(DType::i64, size_of(x.dtype) == 8 ? 2 * count : count, varies);
}

/// What a pass leaves of each row: `count` runs of `length`, and `kept` entries in all.
struct Runs {
  int64_t count, length, kept;

  /// Of the best `wanted` in every `span` of `size` elements.
  Runs(int64_t size, int64_t span, int64_t wanted)
      : count(ceil_div(size, span)),
        length(std::min(span, wanted)),
        kept((count - 1) * length + std::min(length, size - (count - 1) * span)) {}
};

/// The passes that rank the rows of `x`. Where their length varies, the kernels are the same for every length.
class Ranking {
 public:
  Ranking(const Target& target, bool largest, Operand x, Operand y)
      : target_(target), largest_(largest), x_(std::move(x)), y_(std::move(y)) {}

  std::vector<Launch> launches() {
    std::vector<Launch> launches{!y_.varies(-1) && wanted_ <= kFew ? pick() : sort()};
    while (!is_done_) launches.push_back(merge());
    return launches;
  }

 private:
  Launch pick() {
    const int64_t lanes = x_.varies(-1) ? 32 : power_of_two(ceil_div(columns_, kMostHeld), 1, 32);
    const int64_t held = x_.varies(-1) ? kMostHeld : std::min(kMostHeld, ceil_div(columns_, lanes));
    KernelBuilder kernel = first_pass("top_few", lanes * held);
    kernel.constant("kLanes", lanes).size("tasks", rows_ * runs_.count, total_varies_);
    return kernel.finish_flat(rows_ * runs_.count * lanes, 128);
  }

  Launch sort() {
    const int64_t piece = x_.varies(-1) ? kMostSorted : power_of_two(columns_, 64, kMostSorted);
    KernelBuilder kernel = first_pass("top_k", piece);
    return kernel.finish({{rows_ * runs_.count, 1, 1}, static_cast<int>(piece / 2)});
  }

  KernelBuilder first_pass(std::string name, int64_t piece) {
    runs_ = {columns_, piece, wanted_};
    KernelBuilder kernel(target_, std::move(name));
    kernel.flag("kLargest", largest_).constant("kPiece", piece).size("pieces", runs_.count, row_varies_).input("x", x_);
    add_result(kernel, runs_.count == 1 && !x_.varies(-1));
    return kernel;
  }

  Launch merge() {
    const Runs given = runs_;
    const int64_t ways = x_.varies(-1) ? kMostWays : fewest_ways(given.count), span = ways * given.length;
    runs_ = {given.kept, span, wanted_};
    KernelBuilder kernel(target_, "merge_runs");
    kernel.alias("Key", size_of(x_.dtype) == 8 ? "unsigned long long" : "unsigned").constant("kWays", ways);
    kernel.size("given_kept", given.kept, row_varies_).size("given_run", given.length, row_varies_);
    kernel.size("first_step", static_cast<int64_t>(std::bit_floor<uint64_t>(given.length)), row_varies_);
    kernel.size("span", span, row_varies_).size("entries", rows_ * given.kept, total_varies_).input("x", entries_);
    add_result(kernel, runs_.count == 1);
    return kernel.finish_flat(rows_ * given.kept, 128);
  }

  /// That merge `runs` in no more passes than `kMostWays` would.
  static int64_t fewest_ways(int64_t runs) {
    const auto passes = [runs](int64_t ways) {
      int count = 0;
      for (int64_t left = runs; left > 1; left = ceil_div(left, ways)) ++count;
      return count;
    };
    int64_t ways = 2;
    while (passes(ways) > passes(kMostWays)) ++ways;
    return ways;
  }

  void add_result(KernelBuilder& kernel, bool is_last) {
    is_done_ = is_last;
    if (!is_last) entries_ = entries_of(x_, rows_ * runs_.kept, total_varies_);
    kernel.flag("kIsLast", is_last).size("run", runs_.length, row_varies_).size("kept", runs_.kept, row_varies_);
    kernel.output("y", is_last ? y_ : entries_);
  }

  const Target& target_;
  const bool largest_;
  const Operand x_, y_;
  const int64_t columns_ = x_.shape.back(), wanted_ = y_.shape.back(), rows_ = x_.count() / columns_;
  const bool row_varies_ = x_.varies(-1) || y_.varies(-1);
  const bool total_varies_ = target_.sizes_as_arguments || x_.varying != 0 || y_.varying != 0;
  /// What the last pass left.
  Runs runs_{1, 1, 1};
  Operand entries_;
  bool is_done_ = false;
};

/// For kernels/suppression.cuh, over the lists that are the rows of `lists`.
Launch finish_suppressing(KernelBuilder& kernel, const Operand& lists, double threshold, double offset) {
  kernel.declare(fmt::format("static constexpr double kThreshold = {:a}, kOffset = {:a};", threshold, offset));
  const int64_t boxes = lists.shape.back(), threads = lists.varies(-1) ? 512 : power_of_two(boxes, 32, 512);
  return kernel.finish({{lists.count() / boxes, 1, 1}, static_cast<int>(threads)});
}

std::vector<Launch> select_and_list(const Target& target, const ir::SelectBoxes& op, const std::vector<Operand>& inputs,
                                    const Operand& y) {
  const Operand& scores = inputs[op.kScores];
  const int64_t lists = scores.shape[0] * scores.shape[1], room = op.room[0].value();
  const bool varies = target.sizes_as_arguments || scores.varying != 0 || y.varying != 0;
  const Operand kept = scratch(DType::i32, lists * room, varies), counts = scratch(DType::i32, lists, varies);
  const auto begin = [&](std::string name) {
    KernelBuilder kernel(target, std::move(name));
    kernel.size("lists", scores.shape[1], scores.varies(1)).size("room", room, varies);
    kernel.output("kept", kept).output("counts", counts);
    return kernel;
  };
  KernelBuilder select = begin("select_boxes"), list = begin("list_boxes");
  select.flag("kCentred", op.form == ir::BoxForm::centred).flag("kEitherWay", op.form == ir::BoxForm::corners);
  select.flag("kHasLeast", op.has_least).flag("kHasLabels", op.has_labels);
  select.size("candidates", std::min(op.candidates, scores.shape[2]), scores.varies(2));
  select.input("boxes", inputs[op.kBoxes]).input("scores", scores);
  select.input("most", inputs[op.kMost]).input("real", inputs[op.kReal]);
  if (op.has_least) select.input("least", inputs[op.kLeast]);
  if (op.has_labels) select.input("labels", inputs.back());
  select.output("entries", entries_of(scores, scores.count(), varies));
  return {finish_suppressing(select, scores, op.threshold, 0), list.output("y", y).finish({{lists, 1, 1}})};
}

}  // namespace

Candidates top_k(const Target& target, const ir::TopK& op, const Operand& x, const Operand& y) {
  return {{"", overlapped_time(target.gpu, 0, x.bytes() + y.bytes()),
           [=] { return Ranking(target, op.largest, x.moved_last(op.axis), y.moved_last(op.axis)).launches(); }}};
}

Candidates suppress(const Target& target, const ir::NonMaxSuppression& op, const std::vector<Operand>& inputs,
                    const Operand& y) {
  return {streaming_candidate(target, "", inputs[0].bytes(), [=] {
    KernelBuilder kernel(target, "suppress");
    kernel.input("boxes", inputs[0]).input("eligible", inputs[1]).output("y", y);
    kernel.output("kept", scratch(DType::i32, y.count(), target.sizes_as_arguments || y.varying != 0));
    return finish_suppressing(kernel, y, op.threshold, op.offset);
  })};
}

Candidates select_boxes(const Target& target, const ir::SelectBoxes& op, const std::vector<Operand>& inputs,
                        const Operand& y) {
  return {{"", overlapped_time(target.gpu, 0, inputs[op.kScores].bytes() + y.bytes()),
           [=] { return select_and_list(target, op, inputs, y); }}};
}

}  // namespace burnish::cuda
