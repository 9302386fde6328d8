// A layer of leaky integrate-and-fire neurons, as one Poplar program that holds its own codelet.
//
//   lif STEPS BATCH NEURONS BETA < x > traces
//
// x is [steps, batch, neurons] in float32. For each step, the traces have the spikes and then v.
#ifdef __POPC__

#include <poplar/Vertex.hpp>

using namespace poplar;

class Lif : public Vertex {
public:
  Input<Vector<float>> x;
  InOut<Vector<float>> v, spikes;
  float beta;

  bool compute() {
    for (unsigned n = 0; n < x.size(); ++n) {
      v[n] = beta * v[n] + x[n] - spikes[n];
      spikes[n] = v[n] > 1;
    }
    return true;
  }
};

#else

#include <poplar/Engine.hpp>
#include <poplar/IPUModel.hpp>
#include <popops/Zero.hpp>
#include <popops/codelets.hpp>
#include <poputil/TileMapping.hpp>

#include <iostream>

using namespace poplar;
using namespace poplar::program;

int main(int count, char **arguments) {
  if (count != 5) {
    std::cerr << "usage: lif STEPS BATCH NEURONS BETA < x > traces\n";
    return 2;
  }
  const unsigned steps = std::stoul(arguments[1]);
  const std::size_t lanes = std::stoul(arguments[2]) * std::stoul(arguments[3]);

  Device device = IPUModel().createDevice();
  Graph graph(device.getTarget());
  graph.addCodelets(__FILE__);
  popops::addCodelets(graph);

  const Tensor x = graph.addVariable(FLOAT, {lanes}, "x");
  poputil::mapTensorLinearly(graph, x);
  const Tensor v = graph.clone(x, "v"), spikes = graph.clone(x, "spikes");

  const ComputeSet update = graph.addComputeSet("update");
  const auto mapping = graph.getTileMapping(x);
  for (unsigned tile = 0; tile < mapping.size(); ++tile)
    for (const Interval &part : mapping[tile]) {
      const VertexRef vertex = graph.addVertex(
          update, "Lif", {{"x", x.slice(part)}, {"v", v.slice(part)}, {"spikes", spikes.slice(part)}});
      graph.setInitialValue(vertex["beta"], std::stof(arguments[4]));
      graph.setTileMapping(vertex, tile);
      graph.setPerfEstimate(vertex, 10 * part.size());
    }

  const Tensor state = concat(spikes, v);
  const DataStream in = graph.addHostToDeviceFIFO("x", FLOAT, lanes);
  const DataStream out = graph.addDeviceToHostFIFO("traces", FLOAT, state.numElements());
  Sequence program;
  popops::zero(graph, state, program);
  program.add(Repeat(steps, Sequence{Copy(in, x), Execute(update), Copy(state, out)}));

  Engine engine(graph, program);
  engine.load(device);
  engine.connectStreamToCallback("x", [&](void *values) {
    std::cin.read(static_cast<char *>(values), lanes * sizeof(float));
  });
  engine.connectStreamToCallback("traces", [&](void *values) {
    std::cout.write(static_cast<char *>(values), 2 * lanes * sizeof(float));
  });
  engine.run();
  if (!std::cin)
    std::cerr << "x is too short\n";
  return std::cin ? 0 : 2;
}

#endif
