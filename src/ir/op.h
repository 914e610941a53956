// What every core operator provides: attributes, a shape rule and a reference implementation.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "burnish/tensor.h"
#include "ir/dim.h"
#include "ir/expr.h"

namespace burnish::ir {

struct TensorType {
  DType dtype = DType::f32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  bool operator==(const TensorType&) const = default;
};

/// An enum attribute, seen as an index into its names. The enum's underlying type is `int`.
struct Choice {
  void* value;
  std::span<const std::string_view> names;

  int get() const;
  void set(int index) const;
};

/// One attribute of an operator. Saving, comparing and binding operators all work through this list.
struct Attribute {
  std::string_view name;
  std::variant<bool*, int64_t*, double*, Sizes*, Shape*, Expr*, Choice, std::string*, std::vector<double>*> field;
};

class Op {
 public:
  virtual ~Op() = default;

  virtual std::string_view name() const = 0;
  virtual std::unique_ptr<Op> clone() const = 0;
  virtual std::vector<Attribute> attributes() = 0;

  /// The outputs' types. Throws if the inputs or attributes are invalid, so whatever passes is safe to evaluate.
  virtual std::vector<TensorType> infer(std::span<const TensorType> inputs) const = 0;

  /// The plain implementation that says what the operator means. Tensors are contiguous and on the host, and outputs
  /// are allocated. Floats are computed as f64, and a float tensor may have any float type.
  virtual void evaluate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const = 0;

  /// False if `evaluate` can only throw, so that a node must be left for its device.
  virtual bool can_evaluate() const { return true; }

  /// The name and attributes. Equal text means an equal operator.
  std::string text() const;

  template <class T>
  const T* as() const {
    return dynamic_cast<const T*>(this);
  }
};

using OpPtr = std::shared_ptr<const Op>;

/// A default-made operator of that name. Throws if there is none.
std::unique_ptr<Op> make_op(std::string_view name);

}  // namespace burnish::ir

/// Declares the members of an operator, inside its struct.
#define BURNISH_OP(Type)                                                               \
  std::string_view name() const override { return #Type; }                             \
  std::unique_ptr<Op> clone() const override { return std::make_unique<Type>(*this); } \
  std::vector<Attribute> attributes() override;                                        \
  std::vector<TensorType> infer(std::span<const TensorType> inputs) const override;    \
  void evaluate(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const override
