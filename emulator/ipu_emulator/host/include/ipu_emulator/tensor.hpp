// Views of a graph's variables.
#pragma once
#pragma GCC system_header

#include "basics.hpp"

namespace poplar {

namespace detail {
// Consecutive elements of one variable.
struct Run {
  std::size_t variable, start, length;
};
struct Elements;
} // namespace detail

enum class UpsampleMethod { REPEAT };

class Tensor {
public:
  using Shape = std::vector<std::size_t>;

  bool valid() const { return base != nullptr; }
  Type elementType() const { return type; }
  Shape shape() const { return extents; }
  std::string shapeToString() const;
  unsigned rank() const { return extents.size(); }
  std::size_t dim(unsigned dimension) const;
  std::size_t numElements() const;
  bool isContiguous() const { return runs().size() < 2; }
  bool containsAliases() const;

  Tensor operator[](std::size_t index) const;
  Tensor index(ArrayRef<std::size_t> indices) const;
  Tensor slice(std::size_t begin, std::size_t end, unsigned dimension = 0) const;
  Tensor slice(const Interval &range, unsigned dimension = 0) const;
  Tensor slice(ArrayRef<std::size_t> begin, ArrayRef<std::size_t> end) const;
  std::vector<Tensor> slices(ArrayRef<Interval> ranges, unsigned dimension = 0) const;
  Tensor subSample(unsigned stride, unsigned dimension) const;
  Tensor reverse(unsigned dimension) const;

  Tensor reshape(ArrayRef<std::size_t> shape) const;
  Tensor reshapePartial(unsigned begin, unsigned end, ArrayRef<std::size_t> shape) const;
  Tensor flatten() const;
  Tensor flatten(unsigned begin, unsigned end) const;
  Tensor expand(ArrayRef<std::size_t> positions) const;
  Tensor squeeze(ArrayRef<std::size_t> dimensions) const;

  Tensor dimShuffle(ArrayRef<unsigned> permutation) const;
  Tensor dimRoll(unsigned dimension, unsigned position = 0) const;
  Tensor transpose() const { return dimShuffle({1, 0}); }
  Tensor broadcast(unsigned count, unsigned dimension) const;
  Tensor upsample(unsigned scale, unsigned dimension, UpsampleMethod) const;
  Tensor reinterpret(const Type &other) const;

  // The emulator's own: the elements in order, and the graph that they belong to.
  static Tensor of(const void *owner, const Type &, const std::vector<detail::Run> &, Shape);
  std::vector<detail::Run> runs() const;
  const void *owner() const;

private:
  // Element i is element offset + i . strides of base.
  std::shared_ptr<const detail::Elements> base;
  Type type;
  Shape extents;
  std::vector<std::ptrdiff_t> strides;
  std::ptrdiff_t offset = 0;

  Tensor repeated(unsigned count, unsigned dimension, bool each) const;
};

Tensor concat(ArrayRef<Tensor> parts, unsigned dimension = 0);
inline Tensor concat(const Tensor &first, const Tensor &second, unsigned dimension = 0) {
  return concat({first, second}, dimension);
}

} // namespace poplar
