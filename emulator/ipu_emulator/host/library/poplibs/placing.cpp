// Where tensors and PopLibs' vertices go.
#include "common.hpp"

namespace poplibs {

Builder::Builder(Graph &graph, const ComputeSet &set, const string &definition,
                 const DebugContext &debug)
    : top(graph.getTopLevelGraph()), graph(graph), set(set), at(debug.at) {
  std::map<string, size_t> &classes = graph.record().generated;
  name = text("poplibs::Vertex", classes.emplace(definition, classes.size()).first->second);
}

VertexRef Builder::add(ArrayRef<Graph::ConnectionDesc> fields, std::optional<unsigned> tile) {
  const VertexRef vertex = top.addVertex(set, name, fields, at);
  if (tile)
    top.setTileMapping(vertex, *tile);
  else
    graph.setTileMapping(vertex, graph.record().nextTile++ % graph.getTarget().tiles);
  return vertex;
}

ComputeSet addStep(Graph &graph, Sequence &prog, const DebugContext &debug, const char *name) {
  const ComputeSet set = graph.addComputeSet({debug, name});
  prog.add(program::Execute(set));
  return set;
}

std::vector<Interval> pieces(size_t count, size_t most) {
  std::vector<Interval> all;
  most = std::max<size_t>(most, 1);
  for (size_t begin = 0; begin < count; begin += most)
    all.emplace_back(begin, std::min(begin + most, count));
  return all;
}

// Each starts where the last ended, so that small results do not pile up on the first tile.
Tensor addLinear(Graph &graph, const Type &type, const Shape &shape, const DebugContext &debug) {
  const Tensor tensor = graph.addVariable(type, shape, debug);
  poputil::mapTensorLinearlyWithOffset(graph, tensor, graph.record().nextTile);
  graph.record().nextTile += tensor.numElements() * type.size / 128 + 1;
  return tensor;
}

Tensor cloneMapped(Graph &graph, const Type &type, const Tensor &like, const DebugContext &debug) {
  Graph top = graph.getTopLevelGraph();
  const Tensor tensor = top.addVariable(type, like.shape(), debug);
  top.setTileMapping(tensor, top.getTileMapping(like));
  return tensor;
}

Tensor apartFrom(const Tensor &written, Graph &graph, const Tensor &tensor, Sequence &prog,
                 const DebugContext &debug) {
  std::set<size_t> variables;
  for (const detail::Run &run : written.runs())
    variables.insert(run.variable);
  for (const detail::Run &run : tensor.runs())
    if (variables.count(run.variable))
      return poputil::duplicate(graph, tensor, prog, debug);
  return tensor;
}

} // namespace poplibs

namespace poputil {

using namespace poplibs;

// The same mapping as PopLibs', since programs place their own vertices by it.
Graph::TileToTensorMapping calcLinearTileMapping(const Graph &graph, Shape shape, unsigned least,
                                                 unsigned grain, unsigned offset) {
  if (!grain)
    throw poplibs_error("a linear mapping needs a grain size above 0");
  const auto divideUp = [](size_t a, size_t b) { return (a + b - 1) / b; };
  const size_t count = product(shape), tiles = graph.getTarget().tiles;
  const size_t grains = divideUp(count, grain);
  const size_t most = least ? std::clamp<size_t>(grains / divideUp(least, grain), 1, tiles) : tiles;
  const size_t parts = count ? divideUp(grains, divideUp(grains, most)) : 0;
  Graph::TileToTensorMapping mapping(offset ? tiles : parts);
  for (size_t k = 0; k < parts; ++k)
    mapping[(k + offset) % tiles] = {
        {k * grains / parts * grain, std::min((k + 1) * grains / parts * grain, count)}};
  return mapping;
}

Graph::TileToTensorMapping calcLinearTileMapping(const Graph &graph, const Tensor &tensor,
                                                 unsigned offset) {
  const unsigned size = graph.record().own(tensor).elementType().size;
  return calcLinearTileMapping(graph, tensor.shape(), 128 / size, 8 / size, offset);
}

void mapTensorLinearlyWithOffset(Graph &graph, const Tensor &tensor, unsigned offset) {
  graph.setTileMapping(tensor, calcLinearTileMapping(graph, tensor, offset));
}

void mapTensorLinearlyWithOffset(Graph &graph, const Tensor &tensor, unsigned least, unsigned grain,
                                 unsigned offset) {
  graph.setTileMapping(tensor, calcLinearTileMapping(graph, tensor.shape(), least, grain, offset));
}

Tensor duplicate(Graph &graph, const Tensor &tensor, Sequence &prog, const DebugContext &debug) {
  const Tensor copy = cloneMapped(graph, tensor.elementType(), tensor, debug);
  prog.add(program::Copy(tensor, copy));
  return copy;
}

} // namespace poputil
