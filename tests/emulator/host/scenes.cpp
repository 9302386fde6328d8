// Small host programs, right and wrong. The argument chooses one. It is its own codelet source.
#ifdef __POPC__

#include <poplar/Vertex.hpp>
#include <print.h>

using namespace poplar;

struct Shift : Vertex {
  Input<Vector<float>> x;
  Output<Vector<float>> y;
  Input<unsigned> count;
  void compute() {
    for (unsigned i = 0; i < count; ++i)
      y[i] = x[i] + 1; // Shift
  }
};

struct Total : Vertex {
  Vector<Input<float>> singles;
  Vector<Input<Vector<float>>> rows, none;
  Vector<int> weights;
  void compute() {
    float *old = &rows[1][0]; // as an older SDK allowed
    printf("total %g\n", *singles[2] + *old * weights[1] + none.size());
#ifdef __IPU__
    printf("on a tile\n");
#endif
  }
};

#else

#include <poplar/Engine.hpp>
#include <popops/ElementWise.hpp>

using namespace poplar;
using namespace poplar::program;

int main(int, char **arguments) {
  const std::string scene = arguments[1];
  Device device = scene == "model" ? IPUModel().createDevice() : DeviceManager().getDevice(0);
  device.attach();
  Graph graph(device);
  graph.addCodelets(__FILE__);
  const auto variable = [&](Type type, std::vector<std::size_t> shape, const char *name) {
    return graph.addVariable(type, shape, VariableMappingMethod::LINEAR, name);
  };
  const Tensor x = variable(FLOAT, {4}, "x"), key = variable(INT, {}, "key");
  graph.addVariable(FLOAT, {3}, "neither used nor mapped");
  graph.setInitialValue<float>(x, {1, 2, 3, 4});

  const ComputeSet shift = graph.addComputeSet("shift");
  const int count = scene == "overrun" ? 5 : scene == "partial" ? 3 : 4;
  const char *name = scene == "class" ? "Shove" : "Shift", *y = scene == "field" ? "z" : "y";
  const VertexRef v = graph.addVertex(shift, name, {{"x", x}, {y, x}, {"count", count}}); // added
  graph.setPerfEstimate(v, 70);
  if (scene != "no tile")
    graph.setTileMapping(v, 0);

  const ComputeSet total = graph.addComputeSet("total");
  const VertexRef t = graph.addVertex(total, "Total", {{"singles", x}, {"rows", x.reshape({2, 2})}});
  graph.setFieldSize(t["none"], 0);
  graph.setFieldSize(t["weights"], 2);
  graph.setInitialValue(t["weights"][1], 10);
  graph.setTileMapping(t, 1);

  // Key 1 shifts, key 2 prints, any other prints the total, and 0 ends the loop.
  const DataStream keys = graph.addHostToDeviceFIFO("keys", INT, 1);
  Sequence twice{Execute(shift)};
  const Sequence once = twice;
  twice.add(twice);
  const Tensor cycles = cycleCount(graph, twice, 0);
  const Switch choice(key, {{1, once}, {2, PrintTensor("x", x.reshape({2, 2}))}}, Execute(total));
  Sequence all{RepeatWhileTrue(Copy(keys, key), key, choice), Block(twice, "both"),
               If(key, Sequence(), PrintTensor("cycles", cycles))};

  const RemoteBuffer remote = graph.addRemoteBuffer("remote", FLOAT, 4, 3);
  const Tensor row = variable(UNSIGNED_INT, {1}, "row");
  if (scene != "row")
    graph.setInitialValue(row, 2);
  all.add(Copy(x, remote, row));
  if (scene == "offset")
    popops::dynamicSlice(graph, x.reshape({2, 2}), row, {0}, {1}, all); // sliced
  if (scene == "types")
    popops::add(graph, x, key, all);
  if (scene == "drawing")
    graph.outputComputeGraph(std::cout);
  if (scene == "memory")
    graph.setTileMapping(graph.addVariable(FLOAT, {200000}, "large"), 3);

  std::stringstream saved;
  try {
    compileGraph(graph, {all}, {{"profiler.blocks.filter", "b.*"}}).serialize(saved);
  } catch (const graph_memory_allocation_error &error) {
    std::cout << "caught " << error.what();
    return 0;
  }
  Engine engine(Executable::deserialize(saved));
  engine.load(device);
  engine.setPrintTensorStream(std::cout);
  int script[] = {1, 2, 9, 0};
  if (scene != "stream")
    engine.connectStream("keys", script, script + 4);
  try {
    engine.run();
  } catch (const stream_connection_error &) {
    throw;
  } catch (...) {
    return 0; // a fault must not be lost here
  }
  float last[4];
  engine.copyFromRemoteBuffer("remote", last, 2);
  std::cout << "remote " << last[3] << "\n";
  for (const auto &block : engine.getReport().execution().blocks(0))
    std::cout << block.program()->name() << " " << block.cyclesTo() - block.cyclesFrom() << "\n";
  engine.printProfileSummary(std::cout, {{"showExecutionSteps", "true"}});
}

#endif
