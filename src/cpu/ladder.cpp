#include "cpu/ladder.h"

#include <algorithm>
#include <bit>
#include <map>

#include "cpu/layout.h"
#include "cpu/onednn.h"
#include "cpu/threads.h"

namespace burnish::cpu {
namespace {

/// One for each octal digit in three places, and then powers of two until every thread has plenty. Each piece reads all
/// the weights, so fewer rungs would make small products slower, and the smallest have a rung each.
std::vector<int64_t> rung_sizes() {
  std::vector<int64_t> sizes;
  for (int64_t rows = std::bit_ceil(256U * thread_count()); rows > 512; rows /= 2) sizes.push_back(rows);
  sizes.push_back(512);
  for (int64_t rows = 448; rows >= 64; rows -= 64) sizes.push_back(rows);
  for (int64_t rows = 56; rows >= 24; rows -= 8) sizes.push_back(rows);
  for (int64_t rows = 23; rows > 0; --rows) sizes.push_back(rows);
  return sizes;
}

bool has_rows(const PostOp& op) { return op.operand && op.operand->shape[0] > 1; }

Product with_rows(Product problem, int64_t rows) {
  problem.source.shape[0] = problem.output.shape[0] = rows;
  for (PostOp& op : problem.post_ops)
    if (has_rows(op)) op.operand->shape[0] = rows;
  return problem;
}

/// All that a ladder depends on.
Sizes key_of(const Product& problem) {
  const auto number = [](auto value) { return static_cast<int64_t>(value); };
  Sizes key{thread_count(),
            problem.weights.shape[0],
            problem.weights.shape[1],
            number(problem.types.source),
            number(problem.types.weights),
            number(problem.types.output)};
  for (const PostOp& op : problem.post_ops)
    key.insert(key.end(), {number(op.kind), std::bit_cast<int32_t>(op.alpha), std::bit_cast<int32_t>(op.beta),
                           number(op.operand_type), number(has_rows(op))});
  return key;
}

}  // namespace

std::shared_ptr<const Ladder> Ladder::find(const Product& problem) {
  static std::mutex mutex;
  static auto* const known = new std::map<Sizes, std::weak_ptr<const Ladder>>;
  const std::lock_guard lock(mutex);
  std::weak_ptr<const Ladder>& slot = (*known)[key_of(problem)];
  std::shared_ptr<const Ladder> ladder = slot.lock();
  if (ladder) return ladder;
  slot = ladder = make(problem);
  std::erase_if(*known, [](const auto& item) { return item.second.expired(); });
  return ladder;
}

std::shared_ptr<const Ladder> Ladder::make(const Product& problem) {
  const auto ladder = std::make_shared<Ladder>();
  Primitive& description = ladder->description_;
  for (const int64_t rows : rung_sizes()) {
    Product rung = with_rows(problem, rows);
    if (description.packing) rung.weights_form = description.packing->form;
    const std::optional<Primitive> primitive = onednn::product(rung);
    if (!primitive || primitive->is_reference) return nullptr;
    if (ladder->rungs_.empty()) description = *primitive;
    description.scratch_bytes = std::max(description.scratch_bytes, primitive->scratch_bytes);
    ladder->rungs_.push_back({rows, primitive->make_kernel()});
  }
  description.make_kernel = nullptr;

  const auto bytes = [](int64_t count, DType dtype) { return count * static_cast<int64_t>(size_of(dtype)); };
  const int64_t columns = problem.weights.shape[0], depth = problem.weights.shape[1];
  ladder->pitches_ = {bytes(depth, problem.types.source), 0, bytes(columns, problem.types.output), 0};
  for (const PostOp& op : problem.post_ops)
    if (op.operand) ladder->pitches_.push_back(has_rows(op) ? bytes(columns, op.operand_type) : 0);
  return ladder;
}

void Ladder::run(void* const* addresses, int64_t first, int64_t count, void* gathered) const {
  std::list<Handles> taken;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) taken.splice(taken.begin(), idle_, idle_.begin());
  if (taken.empty()) taken.push_back({std::vector<Kernel>(rungs_.size()), std::vector<void*>(pitches_.size())});
  auto& [kernels, moved] = taken.front();
  int64_t done = 0;
  for (size_t rung = 0; done < count; ++rung) {
    for (; count - done >= rungs_[rung].rows; done += rungs_[rung].rows) {
      for (size_t i = 0; i < pitches_.size(); ++i)
        moved[i] = i == 0 && gathered ? static_cast<char*>(gathered) + done * pitches_[i]
                                      : static_cast<char*>(addresses[i]) + (first + done) * pitches_[i];
      if (!kernels[rung]) kernels[rung] = rungs_[rung].kernel;
      kernels[rung](moved.data());
    }
  }
  const std::lock_guard lock(mutex_);
  idle_.splice(idle_.begin(), taken);
}

}  // namespace burnish::cpu
