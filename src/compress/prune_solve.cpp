#include "compress/prune_solve.h"

#include <Eigen/Cholesky>

#include <algorithm>
#include <array>
#include <map>

#include "base/message.h"
#include "burnish/interrupt.h"
#include "ir/ops/product.h"

namespace burnish::compress {
namespace {

// Eigen keeps a matrix by columns, so it sees a tensor transposed: a feature or a filter is a column.
using Matrix = Eigen::MatrixXf;
using View = Eigen::Map<Matrix>;
using Row = Eigen::RowVectorXf;

View view(const Tensor& tensor) { return {tensor.data<float>(), tensor.shape()[1], tensor.shape()[0]}; }

/// Engines multiply several times faster than Eigen does when it is built for any CPU.
class Multiplier {
 public:
  explicit Multiplier(const Load& load) : load_(load) {}

  /// The transpose of `a`, times `b`. Both are contiguous.
  Matrix operator()(const Eigen::Ref<const Matrix>& a, const Eigen::Ref<const Matrix>& b) {
    const std::array inputs{as_tensor(b), as_tensor(a)};
    const Sizes key{a.rows(), a.cols(), b.cols()};
    if (!contexts_.contains(key)) {
      ir::Graph graph;
      const ir::ValueId first = graph.add_input("b", {DType::f32, ir::to_shape(inputs[0].shape())});
      const ir::ValueId second = graph.add_input("a", {DType::f32, ir::to_shape(inputs[1].shape())});
      graph.outputs.push_back({"y", graph.add(ir::MatMul(), {first, second})});
      contexts_.emplace(key, load_(std::move(graph)));
    }
    Matrix result(a.cols(), b.cols());
    contexts_.at(key).run(inputs, std::array{as_tensor(result)});
    return result;
  }

 private:
  static Tensor as_tensor(const Eigen::Ref<const Matrix>& matrix) {
    return Tensor::view(const_cast<float*>(matrix.data()), DType::f32, {matrix.cols(), matrix.rows()});
  }

  const Load& load_;
  std::map<Sizes, Context> contexts_;
};

/// Ones for the two largest of each four.
Matrix two_of_four(const Matrix& weights, int64_t stride) {
  Matrix mask = Matrix::Ones(weights.rows(), weights.cols());
  for (int64_t start = 0; start < weights.size(); start += 4 * stride) {
    check_interrupt();
    for (int64_t first = start; first < start + stride; ++first) {
      std::array four{first, first + stride, first + 2 * stride, first + 3 * stride};
      std::ranges::sort(four, {}, [&](int64_t i) { return std::abs(weights(i)); });
      mask(four[0]) = mask(four[1]) = 0;
    }
  }
  return mask;
}

/// Solves `apply(x) == b` where `mask` is one, for all columns at once.
Matrix conjugate_gradients(const std::function<Matrix(const Matrix&)>& apply, const Matrix& b, const Matrix& start,
                           const Matrix& mask) {
  constexpr int kSteps = 20;
  const auto ratio = [](float top, float bottom) { return bottom > 0 ? top / bottom : 0; };
  Matrix x = start.cwiseProduct(mask), residual = (b - apply(x)).cwiseProduct(mask);
  check_interrupt();
  Matrix direction = residual;
  for (int step = 0; step < kSteps; ++step) {
    const Matrix applied = apply(direction).cwiseProduct(mask);
    for (int64_t i = 0; i < x.cols(); ++i) {
      check_interrupt();
      const float before = residual.col(i).squaredNorm(), length = ratio(before, direction.col(i).dot(applied.col(i)));
      x.col(i) += length * direction.col(i);
      residual.col(i) -= length * applied.col(i);
      direction.col(i) = residual.col(i) + ratio(residual.col(i).squaredNorm(), before) * direction.col(i);
    }
  }
  return x;
}

/// Solves `a x == b` by Cholesky's method. Eigen is given a block of columns at a time, since the whole takes seconds
/// and could not be interrupted.
Matrix solve_definite(Matrix a, Matrix b) {
  constexpr Eigen::Index kBlock = 128;
  for (Eigen::Index first = 0; first < a.cols(); first += kBlock) {
    check_interrupt();
    const Eigen::Index size = std::min(kBlock, a.cols() - first), rest = a.cols() - first - size;
    Eigen::Ref<Matrix> corner = a.block(first, first, size, size), below = a.block(first + size, first, rest, size);
    const Eigen::LLT<Eigen::Ref<Matrix>> factor(corner);
    if (factor.info() != Eigen::Success) fail("its least squares have no stable solution; supply more varied samples");
    if (rest == 0) break;
    factor.matrixU().solveInPlace<Eigen::OnTheRight>(below);
    a.bottomRightCorner(rest, rest).selfadjointView<Eigen::Lower>().rankUpdate(below, -1);
  }
  for (Eigen::Index first = 0; first < b.cols(); first += kBlock) {
    check_interrupt();
    auto columns = b.middleCols(first, std::min(kBlock, b.cols() - first));
    a.triangularView<Eigen::Lower>().solveInPlace(columns);
    a.transpose().triangularView<Eigen::Upper>().solveInPlace(columns);
  }
  return b;
}

/// Minimises |x w - y|^2 + ridge |w - start|^2.
Matrix solve_ridge(const View& x, const View& y, const Matrix& start, std::optional<int64_t> sparse_stride,
                   Multiplier& multiply) {
  // The fewer rows there are for each feature, the more of a close fit would be chance.
  const float ridge = 1e-3F + 0.25F * static_cast<float>(x.cols()) / static_cast<float>(x.rows());
  const Matrix b = multiply(x, y) + ridge * start;
  check_interrupt();
  const Matrix mask = sparse_stride ? two_of_four(start, *sparse_stride) : Matrix::Ones(start.rows(), start.cols());
  check_interrupt();
  if (2 * x.rows() < x.cols()) {  // the Gram matrix would be far larger than the rows are
    const Matrix turned = x.transpose();
    const auto apply = [&](const Matrix& w) -> Matrix { return multiply(x, multiply(turned, w)) + ridge * w; };
    return conjugate_gradients(apply, b, start, mask);
  }
  Matrix gram = multiply(x, x);
  gram.diagonal().array() += ridge;
  if (sparse_stride) return conjugate_gradients([&](const Matrix& w) { return multiply(gram, w); }, b, start, mask);
  return solve_definite(std::move(gram), b);
}

}  // namespace

Solution solve(const Regression& problem, const Load& load) {
  View x = view(problem.inputs), y = view(problem.targets);
  const Row x_means = x.colwise().mean(), y_means = y.colwise().mean();
  x.rowwise() -= x_means;
  y.rowwise() -= y_means;
  // Features get about one length, so that one ridge suits them all. One that is nearly always zero stays short.
  Row lengths = x.colwise().squaredNorm();
  if (!lengths.allFinite() || !y_means.allFinite()) fail("its values are not finite on the samples");
  const float least = 0.05F * lengths.mean();
  lengths = (lengths.array() + (least > 0 ? least : 1)).sqrt();
  Matrix start = view(problem.weights);
  start.array().colwise() *= lengths.transpose().array();
  x.array().rowwise() /= lengths.array();

  Multiplier multiply(load);
  Solution solution{Tensor(DType::f32, problem.weights.shape()), Tensor(DType::f32, {y.cols()})};
  View weights = view(solution.weights);
  weights = solve_ridge(x, y, start, problem.sparse_stride, multiply);
  check_interrupt();
  weights.array().colwise() /= lengths.transpose().array();
  for (int64_t i = 0; i < y.cols(); ++i) solution.shift.data<float>()[i] = y_means[i] - x_means.dot(weights.col(i));
  return solution;
}

}  // namespace burnish::compress
