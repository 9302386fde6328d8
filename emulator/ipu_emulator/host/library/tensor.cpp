// A view is strides over a list of runs. Only a concat or an uneven reshape makes a new list.
#include "record.hpp"

namespace poplar {

using detail::describe;
using detail::refuse;
using detail::Run;
using std::size_t;

static void append(std::vector<Run> &runs, const Run &run) {
  if (!runs.empty() && runs.back().variable == run.variable &&
      runs.back().start + runs.back().length == run.start)
    runs.back().length += run.length;
  else if (run.length)
    runs.push_back(run);
}

struct detail::Elements {
  const void *owner;
  std::vector<Run> runs;
  std::vector<size_t> ends; // how many elements there are up to the end of each run

  void copy(size_t first, size_t count, std::vector<Run> &out) const {
    size_t k = std::upper_bound(ends.begin(), ends.end(), first) - ends.begin();
    for (; count; ++k) {
      const size_t left = ends[k] - first, taken = std::min(left, count);
      append(out, {runs[k].variable, runs[k].start + runs[k].length - left, taken});
      first += taken, count -= taken;
    }
  }
};

static std::vector<std::ptrdiff_t> rowMajor(const Tensor::Shape &shape) {
  std::vector<std::ptrdiff_t> strides(shape.size(), 1);
  for (size_t d = shape.size(); d-- > 1;)
    strides[d - 1] = strides[d] * shape[d];
  return strides;
}

Tensor Tensor::of(const void *owner, const Type &type, const std::vector<Run> &runs, Shape shape) {
  auto elements = std::make_shared<detail::Elements>(detail::Elements{owner, runs, {}});
  size_t total = 0;
  for (const Run &run : runs)
    elements->ends.push_back(total += run.length);
  Tensor tensor;
  tensor.base = elements;
  tensor.type = type;
  tensor.strides = rowMajor(shape);
  tensor.extents = std::move(shape);
  return tensor;
}

const void *Tensor::owner() const {
  if (!base)
    refuse("a Tensor is used that was never given a value");
  return base->owner;
}

std::vector<Run> Tensor::runs() const {
  std::vector<Run> out;
  size_t outer = rank(), length = 1;
  while (outer && (extents[outer - 1] == 1 || strides[outer - 1] == std::ptrdiff_t(length)))
    length *= extents[--outer];
  Shape index(outer);
  std::ptrdiff_t position = offset;
  for (size_t left = numElements(); left; left -= length) {
    base->copy(position, length, out);
    for (size_t d = outer; d--; index[d] = 0) {
      position += strides[d];
      if (++index[d] < extents[d])
        break;
      position -= strides[d] * extents[d];
    }
  }
  return out;
}

std::string Tensor::shapeToString() const { return describe(extents); }

size_t Tensor::numElements() const { return owner(), detail::product(extents); }

size_t Tensor::dim(unsigned dimension) const {
  if (dimension >= rank())
    refuse<index_error>(describe(*this), " has no dimension ", dimension);
  return extents[dimension];
}

bool Tensor::containsAliases() const {
  std::vector<Run> all = runs();
  std::sort(all.begin(), all.end(), [](const Run &a, const Run &b) {
    return std::tie(a.variable, a.start) < std::tie(b.variable, b.start);
  });
  return all.end() != std::adjacent_find(all.begin(), all.end(), [](const Run &a, const Run &b) {
           return a.variable == b.variable && a.start + a.length > b.start;
         });
}

Tensor Tensor::slice(size_t begin, size_t end, unsigned dimension) const {
  if (begin > end || end > dim(dimension))
    refuse<index_error>(Interval(begin, end), " is outside dimension ", dimension, " of ",
                        describe(*this));
  Tensor view = *this;
  view.offset += begin * strides[dimension];
  view.extents[dimension] = end - begin;
  return view;
}

Tensor Tensor::slice(const Interval &range, unsigned dimension) const {
  return slice(range.begin(), range.end(), dimension);
}

Tensor Tensor::slice(ArrayRef<size_t> begin, ArrayRef<size_t> end) const {
  if (begin.size() != end.size())
    refuse<index_error>("slice: the begins and the ends differ in number");
  Tensor view = *this;
  for (unsigned d = 0; d < begin.size(); ++d)
    view = view.slice(begin[d], end[d], d);
  return view;
}

std::vector<Tensor> Tensor::slices(ArrayRef<Interval> ranges, unsigned dimension) const {
  std::vector<Tensor> parts;
  for (const Interval &range : ranges)
    parts.push_back(slice(range, dimension));
  return parts;
}

Tensor Tensor::operator[](size_t index) const { return slice(index, index + 1).squeeze({0}); }

Tensor Tensor::index(ArrayRef<size_t> indices) const {
  Tensor view = *this;
  for (size_t index : indices)
    view = view[index];
  return view;
}

Tensor Tensor::subSample(unsigned stride, unsigned dimension) const {
  if (!stride)
    refuse<index_error>("subSample: the stride must be positive");
  Tensor view = *this;
  const size_t extent = (dim(dimension) + stride - 1) / stride;
  view.extents[dimension] = extent;
  view.strides[dimension] *= stride;
  return view;
}

Tensor Tensor::reverse(unsigned dimension) const {
  Tensor view = *this;
  const std::ptrdiff_t last = dim(dimension) - 1;
  view.offset += last * strides[dimension];
  view.strides[dimension] *= -1;
  return view;
}

Tensor Tensor::reshape(ArrayRef<size_t> shape) const {
  if (detail::product(shape) != numElements())
    refuse<index_error>(describe(*this), " cannot take the shape ", describe(shape.cloneAsVector()));
  // Deal each old dimension out to new ones, joined to its neighbours where it carries on.
  Tensor view = *this;
  view.extents = shape.cloneAsVector();
  view.strides.assign(shape.size(), 0);
  size_t old = rank(), left = 1;
  std::ptrdiff_t stride = 1;
  for (size_t d = numElements() ? shape.size() : 0; d--;) {
    while (left % shape[d]) {
      const size_t extent = extents[--old];
      if (left == 1)
        stride = strides[old];
      else if (extent != 1 && strides[old] != stride * std::ptrdiff_t(left))
        return of(owner(), type, runs(), view.extents);
      left *= extent;
    }
    view.strides[d] = stride;
    stride *= shape[d], left /= shape[d];
  }
  return view;
}

Tensor Tensor::reshapePartial(unsigned begin, unsigned end, ArrayRef<size_t> middle) const {
  if (begin > end || end > rank())
    refuse<index_error>(describe(*this), " has no dimensions ", Interval(begin, end));
  Shape shape(extents.begin(), extents.begin() + begin);
  shape.insert(shape.end(), middle.begin(), middle.end());
  shape.insert(shape.end(), extents.begin() + end, extents.end());
  return reshape(shape);
}

Tensor Tensor::flatten() const { return reshape({numElements()}); }

Tensor Tensor::flatten(unsigned begin, unsigned end) const {
  size_t count = 1;
  for (unsigned d = begin; d < end; ++d)
    count *= dim(d);
  return reshapePartial(begin, end, {count});
}

Tensor Tensor::expand(ArrayRef<size_t> positions) const {
  Shape shape;
  for (size_t d = 0; d <= rank(); ++d) {
    shape.insert(shape.end(), std::count(positions.begin(), positions.end(), d), 1);
    if (d < rank())
      shape.push_back(extents[d]);
  }
  if (shape.size() != rank() + positions.size())
    refuse<index_error>("expand: a position is outside ", describe(*this));
  return reshape(shape);
}

Tensor Tensor::squeeze(ArrayRef<size_t> dimensions) const {
  for (size_t d : dimensions)
    if (dim(d) != 1)
      refuse<index_error>("squeeze: dimension ", d, " of ", describe(*this), " is not 1");
  Shape shape;
  for (size_t d = 0; d < rank(); ++d)
    if (!std::count(dimensions.begin(), dimensions.end(), d))
      shape.push_back(extents[d]);
  return reshape(shape);
}

Tensor Tensor::dimShuffle(ArrayRef<unsigned> permutation) const {
  if (permutation.size() != rank() ||
      std::set<unsigned>(permutation.begin(), permutation.end()).size() != rank())
    refuse<index_error>("a permutation must name each dimension of ", describe(*this), " once");
  Tensor view = *this;
  for (unsigned d = 0; d < rank(); ++d) {
    view.extents[d] = dim(permutation[d]);
    view.strides[d] = strides[permutation[d]];
  }
  return view;
}

Tensor Tensor::dimRoll(unsigned dimension, unsigned position) const {
  dim(std::max(dimension, position));
  std::vector<unsigned> order(rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + dimension);
  order.insert(order.begin() + position, dimension);
  return dimShuffle(order);
}

// Repeats each index of a dimension, or else the dimension as a whole.
Tensor Tensor::repeated(unsigned count, unsigned dimension, bool each) const {
  dim(dimension);
  Tensor view = *this;
  view.extents.insert(view.extents.begin() + dimension + each, count);
  view.strides.insert(view.strides.begin() + dimension + each, 0);
  return view.flatten(dimension, dimension + 2);
}

Tensor Tensor::broadcast(unsigned count, unsigned dimension) const {
  return repeated(count, dimension, false);
}

Tensor Tensor::upsample(unsigned scale, unsigned dimension, UpsampleMethod) const {
  return repeated(scale, dimension, true);
}

Tensor Tensor::reinterpret(const Type &other) const {
  if (other.size != type.size)
    refuse<type_error>(describe(*this), " cannot be reinterpreted as ", other, ", of another size");
  Tensor view = *this;
  view.type = other;
  return view;
}

Tensor concat(ArrayRef<Tensor> parts, unsigned dimension) {
  if (parts.empty())
    refuse("concat takes one or more tensors");
  const Tensor &head = parts[0];
  Tensor::Shape shape = head.dimRoll(dimension).shape();
  std::vector<Run> runs;
  size_t extent = 0;
  for (const Tensor &part : parts) {
    const Tensor rolled = part.dimRoll(dimension);
    shape[0] = rolled.dim(0);
    if (rolled.shape() != shape || part.elementType() != head.elementType() ||
        part.owner() != head.owner())
      refuse(describe(part), " cannot be joined to ", describe(head), " along dimension ", dimension);
    extent += shape[0];
  }
  shape = head.shape();
  shape[dimension] = extent;
  // Each part gives one row in turn, where a row is everything from that dimension inwards.
  std::vector<Tensor> matrices;
  for (const Tensor &part : parts)
    matrices.push_back(part.flatten(0, dimension));
  for (size_t row = 0; row < matrices[0].dim(0); ++row)
    for (const Tensor &matrix : matrices)
      for (const Run &run : matrix.slice(row, row + 1).runs())
        append(runs, run);
  return Tensor::of(head.owner(), head.elementType(), runs, shape);
}

} // namespace poplar
