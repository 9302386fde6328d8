// Reductions, and the matrix product that ends in one. Halves are summed as floats.
#include "common.hpp"

namespace poplibs {

using popops::Operation;
using popops::ReduceParams;

static Type accumulator(const Type &type) {
  return type == HALF ? FLOAT : type.size < 4 && type != BOOL ? INT : type;
}

static const char *operationName(Operation operation) {
  constexpr const char *NAMES[] = {"Sum", "Product", "Least", "Most", "All", "Any", "SumOfSquares"};
  return NAMES[int(operation)];
}

// One stage, from a matrix with a row for each result.
static void reduceRows(Graph &graph, const ComputeSet &set, const Tensor &matrix, const Tensor &out,
                       const ReduceParams &params, const DebugContext &debug) {
  const Type in = matrix.elementType();
  const string definition =
      text(": Reduce<", operationName(params.op), ", ", in, ", ", accumulator(in), ", ",
           out.elementType(), ", ", params.update ? "InOut" : "Output", "> {}");
  Builder builder(graph, set, definition, debug);
  const size_t width = matrix.dim(1);
  const Tensor scale = params.scale.valid() ? params.scale.flatten()
                                            : Tensor::of(out.owner(), FLOAT, {}, {0});
  for (const Interval &rows : pieces(matrix.dim(0), SHARE / std::max<size_t>(width, 1))) {
    // The block is given in whichever order makes fewer runs.
    const Tensor block = matrix.slice(rows), turned = block.transpose();
    const bool turn = turned.runs().size() < block.runs().size();
    builder.add({{"in", (turn ? turned : block).flatten()},
                 {"out", out.slice(rows)},
                 {"scale", scale},
                 {"width", width},
                 {"turned", turn}});
  }
}

// The kept dimensions, and then the reduced ones.
static std::vector<unsigned> reducedLast(const Tensor &in, const Shape &dims, const DebugContext &at) {
  const std::set<size_t> reduced(dims.begin(), dims.end());
  if (!reduced.empty() && *reduced.rbegin() >= in.rank())
    refuse(at, "reduce: ", describe(in), " has no dimension ", *reduced.rbegin());
  std::vector<unsigned> order(in.rank());
  std::iota(order.begin(), order.end(), 0);
  std::stable_partition(order.begin(), order.end(), [&](unsigned d) { return !reduced.count(d); });
  return order;
}

static Shape keptShape(const Tensor &in, const Shape &dims) {
  Shape shape;
  for (size_t d = 0; d < in.rank(); ++d)
    if (!std::count(dims.begin(), dims.end(), d))
      shape.push_back(in.dim(d));
  return shape;
}

} // namespace poplibs

namespace popops {

using namespace poplibs;

void reduceWithOutput(Graph &graph, const Tensor &in, const Tensor &out, const Shape &dims,
                      const ReduceParams &params, detail::Stages stages, const DebugContext &debug,
                      const OptionFlags &) {
  const Shape kept = keptShape(in, dims);
  const bool sums = params.op == Operation::ADD || params.op == Operation::SQUARE_ADD;
  if (out.numElements() != product(kept))
    refuse(debug, "reduce: the result has the shape ", describe(kept), ", not ", describe(out));
  if (params.update && !sums)
    refuse(debug, "reduce: only ADD and SQUARE_ADD can update");
  if (params.scale.valid() && (params.scale.numElements() != 1 || params.scale.elementType() != FLOAT))
    refuse(debug, "reduce: a scale is one float, and not ", describe(params.scale));

  size_t stage = 0;
  const auto nextSet = [&] {
    if (stages.prog)
      return addStep(graph, *stages.prog, debug, "reduce");
    if (stage == stages.sets->size())
      stages.sets->push_back(graph.addComputeSet({debug, "reduce"}));
    return (*stages.sets)[stage++];
  };
  const Tensor source = stages.prog ? apartFrom(out, graph, in, *stages.prog, debug) : in;
  Tensor matrix = source.dimShuffle(reducedLast(in, dims, debug));
  matrix = matrix.flatten(kept.size(), in.rank()).flatten(0, kept.size());
  ReduceParams last = params;
  while (matrix.dim(1) > SHARE) {
    const std::vector<Interval> parts = pieces(matrix.dim(1), SHARE);
    const Type type = accumulator(in.elementType());
    const Tensor partials = addLinear(graph, type, {parts.size(), matrix.dim(0)}, {debug, "partials"});
    const ComputeSet set = nextSet();
    for (size_t k = 0; k < parts.size(); ++k)
      reduceRows(graph, set, matrix.slice(parts[k], 1), partials[k], last.op, debug);
    matrix = partials.transpose();
    last.op = sums ? Operation::ADD : last.op;
  }
  reduceRows(graph, nextSet(), matrix, out.flatten(), last, debug);
}

Tensor reduce(Graph &graph, const Tensor &in, const Type &outType, const Shape &dims,
              const ReduceParams &params, detail::Stages stages, const DebugContext &debug,
              const OptionFlags &) {
  if (params.update)
    refuse(debug, "reduce has nothing to update: use reduceWithOutput");
  const Tensor out = addLinear(graph, outType, keptShape(in, dims), debug);
  reduceWithOutput(graph, in, out, dims, params, stages, debug);
  return out;
}

void reduceMany(Graph &graph, const std::vector<SingleReduceOp> &all, std::vector<Tensor> &outputs,
                Sequence &prog, const DebugContext &debug, const OptionFlags &) {
  const bool given = !outputs.empty();
  if (given && outputs.size() != all.size())
    refuse(debug, "reduceMany has ", all.size(), " reduction(s) and ", outputs.size(), " output(s)");
  for (size_t k = 0; k < all.size(); ++k) {
    const SingleReduceOp &one = all[k];
    const DebugContext named(debug, one.debugName, debug.at);
    if (given)
      reduceWithOutput(graph, one.in, outputs[k], one.dims, one.params, prog, named);
    else
      outputs.push_back(reduce(graph, one.in, one.outType, one.dims, one.params, prog, named));
  }
}

Tensor allTrue(Graph &graph, const Tensor &tensor, Sequence &prog, const DebugContext &debug) {
  if (tensor.elementType() != BOOL)
    refuse(debug, "allTrue takes bools, and not ", describe(tensor));
  return reduce(graph, tensor.flatten(), {0}, Operation::LOGICAL_AND, prog, debug);
}

} // namespace popops

poplar::Tensor poplin::matMul(poplar::Graph &graph, const poplar::Tensor &a, const poplar::Tensor &b,
                              poplar::program::Sequence &prog, const poplar::Type &outType,
                              const poplar::DebugContext &debug, const poplar::OptionFlags &,
                              PlanningCache *) {
  using namespace poplibs;
  const Type type = a.elementType();
  if (a.rank() != 2 || b.rank() != 2 || a.dim(1) != b.dim(0) || type != b.elementType() ||
      !type.isFloatingPoint() || !outType.isFloatingPoint())
    refuse(debug, "matMul cannot multiply ", describe(a), " by ", describe(b), " into ", outType);
  constexpr size_t SIDE = 32, DEPTH = 256;
  const size_t rows = a.dim(0), columns = b.dim(1);
  const std::vector<Interval> depths = pieces(a.dim(1), DEPTH);
  const Type partial = depths.size() == 1 ? outType : FLOAT;
  const Tensor partials = addLinear(graph, partial, {depths.size(), rows, columns}, debug);
  const ComputeSet set = addStep(graph, prog, debug, "matMul");
  Builder builder(graph, set, text(": MatMul<", type, ", ", partial, "> {}"), debug);
  for (size_t k = 0; k < depths.size(); ++k)
    for (const Interval &down : pieces(rows, SIDE))
      for (const Interval &across : pieces(columns, SIDE))
        builder.add({{"a", a.slice(down).slice(depths[k], 1).flatten()},
                     {"b", b.slice(depths[k]).slice(across, 1).flatten()},
                     {"out", partials[k].slice(down).slice(across, 1).flatten()},
                     {"columns", across.size()}});
  if (depths.size() == 1)
    return partials[0];
  return popops::reduce(graph, partials, outType, {0}, Operation::ADD, prog, debug);
}
