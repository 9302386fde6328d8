// Dynamic slices, and the loops that give them their offsets.
#include "common.hpp"

namespace poplibs {

static Shape sliceShape(const Shape &whole, const Shape &dims, const Shape &sizes,
                        const DebugContext &debug) {
  Shape shape = whole;
  if (dims.size() != sizes.size() || std::set<size_t>(dims.begin(), dims.end()).size() != dims.size())
    refuse(debug, "a slice needs one size for each of its dimensions, and each of those once");
  for (size_t k = 0; k < dims.size(); ++k) {
    if (dims[k] >= whole.size() || sizes[k] > whole[dims[k]])
      refuse(debug, describe(whole), " has no slice of ", sizes[k], " in dimension ", dims[k]);
    shape[dims[k]] = sizes[k];
  }
  return shape;
}

static Tensor offsetsOf(const Tensor &offset, size_t count, const OptionFlags &options,
                        const DebugContext &debug) {
  for (const auto &[option, value] : options)
    if (value == "true")
      detail::unsupported("the slice option " + option);
  const Type type = offset.elementType();
  if ((type != UNSIGNED_INT && type != INT) || offset.numElements() != count)
    refuse(debug, "a slice takes ", count, " unsigned offset(s), and not ", describe(offset));
  return offset.flatten().reinterpret(UNSIGNED_INT);
}

// Copies between a tensor and a slice of it along one dimension. Each vertex has some columns.
static void moveSlice(Graph &graph, const char *vertex, const Tensor &whole, const Tensor &part,
                      const Tensor &offset, unsigned dim, Sequence &prog, const DebugContext &debug) {
  const auto matrix = [&](const Tensor &t) { return t.dimRoll(dim).flatten(1, t.rank()); };
  const Tensor base = matrix(whole), rows = matrix(part);
  const ComputeSet set = addStep(graph, prog, debug, vertex);
  Builder builder(graph, set, text(": ", vertex, "<", whole.elementType(), "> {}"), debug);
  if (part.numElements())
    for (const Interval &columns : pieces(base.dim(1), SHARE / base.dim(0)))
      builder.add({{"whole", base.slice(columns, 1).flatten()},
                   {"part", rows.slice(columns, 1).flatten()},
                   {"offset", offset},
                   {"width", columns.size()}});
}

static Tensor sliceOnce(Graph &graph, const Tensor &whole, const Tensor &offset, unsigned dim,
                        size_t size, Sequence &prog, const DebugContext &debug) {
  const Tensor part = cloneMapped(graph, whole.elementType(), whole.slice(0, size, dim), debug);
  moveSlice(graph, "DynamicSlice", whole, part, offset, dim, prog, debug);
  return part;
}

} // namespace poplibs

namespace popops {

using namespace poplibs;

// Every slice has the same linear mapping.
Tensor createSliceableTensor(Graph &graph, const Type &type, const Shape &shape, const Shape &dims,
                             const Shape &sizes, size_t, const DebugContext &debug) {
  sliceShape(shape, dims, sizes, debug);
  if (dims.empty())
    return addLinear(graph, type, shape, debug);
  const Tensor tensor = graph.addVariable(type, shape, debug);
  const Tensor matrix = tensor.dimRoll(dims[0]).flatten(1, shape.size());
  const auto mapping = poputil::calcLinearTileMapping(graph, {matrix.dim(1)}, 1, 8 / type.size);
  for (unsigned tile = 0; tile < mapping.size(); ++tile)
    graph.setTileMapping(matrix.slice(mapping[tile][0], 1), tile);
  return tensor;
}

Tensor createSliceTensor(Graph &graph, const Tensor &whole, const Shape &dims, const Shape &sizes,
                         size_t count, const DebugContext &debug) {
  const Shape shape = sliceShape(whole.shape(), dims, sizes, debug);
  const Tensor first = whole.slice(Shape(shape.size()), shape);
  return cloneMapped(graph, whole.elementType(), first.expand({0}).broadcast(count, 0), debug);
}

Tensor dynamicSlice(Graph &graph, const Tensor &whole, const Tensor &offset, const Shape &dims,
                    const Shape &sizes, Sequence &prog, const DebugContext &debug,
                    const OptionFlags &options) {
  sliceShape(whole.shape(), dims, sizes, debug);
  if (dims.empty())
    return poputil::duplicate(graph, whole, prog, debug);
  const Tensor offsets = offsetsOf(offset, dims.size(), options, debug);
  Tensor part = whole;
  for (size_t k = 0; k < dims.size(); ++k)
    part = sliceOnce(graph, part, offsets[k], dims[k], sizes[k], prog, debug);
  return part;
}

void dynamicUpdate(Graph &graph, const Tensor &whole, const Tensor &part, const Tensor &offset,
                   const Shape &dims, const Shape &sizes, Sequence &prog, const DebugContext &debug,
                   const OptionFlags &options) {
  const Shape shape = sliceShape(whole.shape(), dims, sizes, debug);
  if (part.shape() != shape || part.elementType() != whole.elementType())
    refuse(debug, "a slice of ", describe(whole), " is ", describe(shape), ", not ", describe(part));
  if (dims.empty())
    return prog.add(program::Copy(part, whole));
  const Tensor given = offsetsOf(offset, dims.size(), options, debug);
  const Tensor offsets = apartFrom(whole, graph, given, prog, debug);
  // Slice down to the last dimension, and then put each level back.
  std::vector<Tensor> levels = {whole};
  for (size_t k = 0; k + 1 < dims.size(); ++k)
    levels.push_back(sliceOnce(graph, levels[k], offsets[k], dims[k], sizes[k], prog, debug));
  levels.push_back(apartFrom(whole, graph, part, prog, debug));
  for (size_t k = dims.size(); k--;)
    moveSlice(graph, "DynamicUpdate", levels[k], levels[k + 1], offsets[k], dims[k], prog, debug);
}

Sequence countedLoop(Graph &graph, size_t begin, size_t end, size_t step,
                     const CountedLoopBodyType &body, const DebugContext &debug) {
  if (begin > end || !step || end > UINT32_MAX)
    refuse(debug, "countedLoop cannot count from ", begin, " to ", end, " in steps of ", step);
  const Tensor counter = addLinear(graph, UNSIGNED_INT, {1}, {debug, "counter"});
  Sequence prog, pass{body(counter)};
  fill(graph, counter, prog, begin, debug);
  addInPlace(graph, counter, step, pass, debug);
  prog.add(program::Repeat((end - begin + step - 1) / step, pass));
  return prog;
}

} // namespace popops
