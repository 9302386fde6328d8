// A stack machine over tensors, so that one build serves any number of random cases.
// It reads commands from standard input. Tensor k is filled from the file ik, and saved to ok.
#include <poplar/Engine.hpp>
#include <poplin/MatMul.hpp>
#include <popops/ElementWise.hpp>

#include <fstream>

using namespace poplar;
using namespace popops;
using Sizes = std::vector<std::size_t>;

std::vector<Tensor> stack, inputs, outputs;

template <typename T = std::size_t> T next() {
  T value;
  std::cin >> value;
  return value;
}
template <typename T = std::size_t> std::vector<T> list() {
  std::vector<T> items(next());
  for (T &item : items)
    item = next<T>();
  return items;
}
Type type() {
  const std::map<std::string, Type> types = {
      {"f4", FLOAT}, {"f2", HALF}, {"i4", INT}, {"u4", UNSIGNED_INT}, {"b1", BOOL}};
  return types.at(next<std::string>());
}
Tensor pop() {
  const Tensor top = stack.back();
  stack.pop_back();
  return top;
}

Tensor view(const std::string &name, const Tensor &t) {
  const Sizes n = list();
  // clang-format off
  if (name == "slice") return t.slice(n[0], n[1], n[2]);
  if (name == "index") return t[n[0]];
  if (name == "subSample") return t.subSample(n[0], n[1]);
  if (name == "reverse") return t.reverse(n[0]);
  if (name == "reshape") return t.reshape(n);
  if (name == "flatten") return t.flatten(n[0], n[1]);
  if (name == "expand") return t.expand(n);
  if (name == "dimRoll") return t.dimRoll(n[0], n[1]);
  if (name == "dimShuffle") return t.dimShuffle(std::vector<unsigned>(n.begin(), n.end()));
  if (name == "broadcast") return t.broadcast(n[0], n[1]);
  if (name == "upsample") return t.upsample(n[0], n[1], UpsampleMethod::REPEAT);
  // clang-format on
  return concat(t, t.reverse(n[0]), n[0]);
}

Tensor call(Graph &graph, program::Sequence &prog, const std::string &name, Tensor a) {
  using namespace expr;
#define UNARY(Name, function)                                                                      \
  if (name == #function)                                                                           \
    return popops::function(graph, a, prog);
#define BINARY(Name, function)                                                                     \
  if (name == #function)                                                                           \
    return popops::function(graph, a, pop(), prog);
  IPU_EMULATOR_UNARY(UNARY)
  IPU_EMULATOR_BINARY(BINARY)
  if (name == "cast")
    return cast(graph, a, type(), prog);
  if (name == "matMul")
    return poplin::matMul(graph, a, pop(), prog);
  if (name == "softmax")
    return popnn::nonLinearity(graph, popnn::NonLinearityType::SOFTMAX_STABLE, a, prog);
  if (name == "expression")
    return map(graph, Select(Clamp(_1 * 2, Const(-3), Const(5)), -_2, _1 < _2), {a, pop()}, prog);
  if (name == "reduce") {
    const auto operation = Operation(next());
    return reduce(graph, a, list(), operation, prog);
  }
  if (name == "uniform") {
    const bool seeded = next();
    const Tensor seed = pop();
    return poprand::uniform(graph, seeded ? &seed : nullptr, 0, a, a.elementType(), -2, 3, prog);
  }
  if (name == "dynamicSlice" || name == "dynamicUpdate") {
    const Tensor offset = pop();
    const Sizes dims = list(), sizes = list();
    if (name == "dynamicSlice")
      return dynamicSlice(graph, a, offset, dims, sizes, prog);
    dynamicUpdate(graph, a, pop(), offset, dims, sizes, prog);
  } else if (name == "loss") { // gives the count, with the losses and the deltas beneath it
    const Tensor labels = pop(), count = pop(), deltas = graph.clone(a);
    const Tensor loss = graph.clone(FLOAT, labels);
    prog.add(popnn::calcLoss(graph, a, labels, loss, deltas, count, popnn::LossType(next())));
    stack.insert(stack.end(), {deltas, loss});
    return count;
  } else if (name == "accumulate") {
    const Tensor in = pop();
    reduceWithOutput(graph, in, a, {0}, {Operation::ADD, true, pop()}, prog);
  } else if (name == "addTransposed") {
    addInPlace(graph, a, a.transpose(), prog);
  } else if (name == "scaledAddTo") {
    scaledAddTo(graph, a, pop(), 0.25f, prog);
  } else if (name == "zeroOdd") {
    zero(graph, a.flatten().slice(1, a.numElements()).subSample(2, 0), prog);
  } else if (name == "loop") {
    const Sizes n = list();
    prog.add(countedLoop(graph, n[0], n[1], n[2], [&](const Tensor &counter) {
      program::Sequence body;
      addInPlace(graph, a, counter, body);
      return body;
    }));
  } else if (name == "tiles") { // of a clone, as a constant
    std::vector<int> tiles(a.numElements());
    const auto mapping = graph.getTileMapping(graph.clone(a));
    for (unsigned tile = 0; tile < mapping.size(); ++tile)
      for (const Interval &range : mapping[tile])
        std::fill(&tiles[range.begin()], &tiles[range.begin()] + range.size(), tile);
    a = graph.addConstant(INT, a.shape(), tiles.data());
    graph.setTileMapping(a, 0);
  } else if (name == "map") {
    graph.createVirtualGraph(2, 7).setTileMapping(a, next());
  } else {
    return view(name, a);
  }
  return a;
}

int main() {
  IPUModel model;
  model.tilesPerIPU = 16;
  const Device device = model.createDevice();
  Graph graph(device);
  program::Sequence prog;
  for (std::string name; std::cin >> name;)
    if (name == "input") {
      const Type element = type();
      inputs.push_back(graph.addVariable(element, list(), VariableMappingMethod::LINEAR));
      stack.push_back(inputs.back());
      graph.createHostWrite("i" + std::to_string(inputs.size() - 1), inputs.back());
    } else if (name == "again") {
      stack.push_back(inputs.back());
    } else if (name == "output") {
      outputs.push_back(pop());
      graph.createHostRead("o" + std::to_string(outputs.size() - 1), outputs.back());
      std::cout << outputs.back().shapeToString() << "\n";
    } else {
      stack.push_back(call(graph, prog, name, pop()));
    }

  Engine engine(graph, prog);
  engine.load(device);
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    std::ifstream file("i" + std::to_string(k));
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    engine.writeTensor("i" + std::to_string(k), bytes.data(), bytes.data() + bytes.size());
  }
  engine.run();
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    std::string bytes(outputs[k].numElements() * outputs[k].elementType().size, 0);
    engine.readTensor("o" + std::to_string(k), bytes.data(), bytes.data() + bytes.size());
    std::ofstream("o" + std::to_string(k)) << bytes;
  }
}
