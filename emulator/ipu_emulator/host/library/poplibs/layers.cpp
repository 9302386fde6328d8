// popnn's functions, made of maps and reductions.
#include "common.hpp"

namespace popnn {

using namespace poplibs;
using namespace popops::expr;
using popops::Operation;

void nonLinearityInPlace(Graph &graph, NonLinearityType type, const Tensor &x, Sequence &prog,
                         const DebugContext &debug) {
  if (type == NonLinearityType::SIGMOID)
    return popops::sigmoidInPlace(graph, x, prog, debug);
  if (type == NonLinearityType::TANH)
    return popops::tanhInPlace(graph, x, prog, debug);
  if (type == NonLinearityType::RELU)
    return popops::maxInPlace(graph, x, 0, prog, debug);
  if (!x.rank())
    refuse(debug, "softmax needs a dimension");
  const size_t last = x.rank() - 1;
  if (type == NonLinearityType::SOFTMAX_STABLE) {
    const Tensor most = popops::reduce(graph, x, {last}, Operation::MAX, prog, debug);
    popops::subInPlace(graph, x, most.expand({last}), prog, debug);
  }
  popops::expInPlace(graph, x, prog, debug);
  const Tensor sum = popops::reduce(graph, x, FLOAT, {last}, Operation::ADD, prog, debug);
  const Cast share(Cast(_1, FLOAT) / _2, x.elementType());
  popops::mapInPlace(graph, share, {x, sum.expand({last})}, prog, debug);
}

Tensor nonLinearity(Graph &graph, NonLinearityType type, const Tensor &x, Sequence &prog,
                    const DebugContext &debug) {
  const Tensor out = poputil::duplicate(graph, x, prog, debug);
  nonLinearityInPlace(graph, type, out, prog, debug);
  return out;
}

// Adds to numCorrect the rows whose first largest output is at the label.
static void countCorrect(Graph &graph, const Tensor &outputs, const Tensor &classes,
                         const Tensor &labels, const Tensor &numCorrect, Sequence &prog,
                         const DebugContext &debug) {
  const Tensor most = popops::reduce(graph, outputs, {1}, Operation::MAX, prog, debug).expand({1});
  const Select ifLargest(_3, Const(outputs.dim(1)), _1 == _2);
  const Tensor largest = popops::map(graph, ifLargest, {outputs, most, classes}, prog, debug);
  const Tensor chosen = popops::reduce(graph, largest, {1}, Operation::MIN, prog, debug);
  const Tensor right = popops::map(graph, Cast(_1 == _2, UNSIGNED_INT), {chosen, labels}, prog, debug);
  popops::reduceWithOutput(graph, right, numCorrect, {0}, {Operation::ADD, true}, prog, debug);
}

program::Program calcLoss(Graph &graph, const Tensor &outputs, const Tensor &labels,
                          const Tensor &loss, const Tensor &deltas, const Tensor &numCorrect,
                          LossType lossType, const DebugContext &debug) {
  if (outputs.rank() != 2 || labels.shape() != Shape{outputs.dim(0)})
    refuse(debug, "calcLoss: ", describe(outputs), " does not go with the labels ", describe(labels));
  Sequence prog;
  const Type type = outputs.elementType();
  std::vector<size_t> numbers(outputs.dim(1));
  std::iota(numbers.begin(), numbers.end(), 0);
  const Tensor classes = graph.addConstant(labels.elementType(), {numbers.size()}, numbers, debug);
  poputil::mapTensorLinearly(graph, classes);
  const std::vector<Tensor> inputs = {outputs, classes, labels.expand({1})};
  const Sub delta = _1 - Cast(_2 == _3, type);
  popops::mapWithOutput(graph, delta, inputs, deltas, prog, debug);
  // As in PopLibs, the least number of the type keeps the logarithm finite.
  const float least = type == HALF ? 0x1p-24f : 0x1p-126f;
  const Expr entropy = Select(-Log(Cast(_1, FLOAT) + least), Const(0), _2 == _3);
  const Expr term = lossType == CROSS_ENTROPY_LOSS ? entropy : 0.5f * Square(Cast(delta, FLOAT));
  const Tensor terms = popops::map(graph, term, inputs, prog, debug);
  popops::reduceWithOutput(graph, terms, loss, {1}, Operation::ADD, prog, debug);
  countCorrect(graph, outputs, classes, labels, numCorrect, prog, debug);
  return prog;
}

} // namespace popnn
