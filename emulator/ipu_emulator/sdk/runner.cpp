// Runs one graph on IPUModel or hardware, in a process of its own, as session.py asks.
//
//   runner SOCKET_FD ipumodel|ipu STOCHASTIC NAN_ON_OVERFLOW SEED
//
// A request is three 64-bit words (operation, index, length) and that many bytes. A reply is two
// words (status, length) and that many bytes: the result, or an error's text.
#include "bridge.hpp"

#include <poplar/CSRFunctions.hpp>
#include <poplar/DeviceManager.hpp>
#include <poplar/Engine.hpp>
#include <poplar/IPUModel.hpp>
#include <poplar/RandomSeed.hpp>
#include <poplar/exceptions.hpp>

#include <cstdio>
#include <random>
#include <sstream>

namespace {

enum Operation { kProbe, kCompile, kAttach, kDetach, kWrite, kRun, kRead };
enum Status { kDone, kFailed, kNoDevice, kNoMemory };

struct NoDevice : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Session {
public:
  bool hardware = false, stochastic = false, nanOnOverflow = false;
  std::uint64_t seed = 0;

  std::string serve(std::uint64_t operation, std::size_t index, std::string bytes) {
    const std::string handle = std::to_string(index);
    switch (operation) {
    case kProbe:
      if (hardware)
        findHardware(1);
      return poplar::versionString();
    case kCompile:
      compile(bytes);
      return "";
    case kAttach:
      attach();
      return "";
    case kDetach:
      attached->detach();
      return "";
    case kWrite:
      engine->writeTensor("write" + handle, bytes.data(), bytes.data() + bytes.size());
      return "";
    case kRun:
      engine->run(index + 1);
      return "";
    case kRead:
      bytes.resize(readSizes.at(index));
      engine->readTensor("read" + handle, bytes.data(), bytes.data() + bytes.size());
      return bytes;
    }
    throw std::runtime_error("unknown request");
  }

private:
  std::unique_ptr<poplar::DeviceManager> manager;
  std::vector<poplar::Device> devices;
  poplar::Device *attached = nullptr;
  std::unique_ptr<poplar::Engine> engine;
  std::vector<std::size_t> readSizes;

  void findHardware(unsigned ipus) {
    manager.reset(new poplar::DeviceManager(poplar::DeviceManager::createDeviceManager()));
    devices = manager->getDevices(poplar::TargetType::IPU, ipus);
    if (devices.empty())
      throw NoDevice("Poplar finds no device of " + std::to_string(ipus) + " IPU(s)");
  }

  void findDevices(const ipu_bridge::Header &header) {
    unsigned ipus = 1; // devices come in powers of two
    while (ipus < header.ipus)
      ipus *= 2;
    if (hardware) {
      findHardware(ipus);
    } else {
      poplar::IPUModel model("ipu2");
      model.numIPUs = ipus;
      model.tilesPerIPU = (header.tilesPerIpu + 3) / 4 * 4;
      model.compileIPUCode = true; // so that the code under __IPU__ meets the tile compiler
      devices.push_back(model.createDevice(poplar::OptionFlags{}, /* accurateHalf */ true));
    }
    const poplar::Target &target = devices[0].getTarget();
    if (target.getTilesPerIPU() < header.tilesPerIpu)
      throw NoDevice("the device has " + std::to_string(target.getTilesPerIPU()) +
                     " tiles an IPU, and the graph needs " + std::to_string(header.tilesPerIpu));
    if (target.getTypeSize(poplar::HALF) != 2)
      throw std::runtime_error("half is not two bytes on this device");
  }

  // Gives each worker of each tile a stream of its own.
  void seedWorkers(poplar::Graph &graph, poplar::program::Sequence &setup) const {
    const std::size_t tiles = graph.getTarget().getNumTiles();
    const std::vector<std::size_t> shape{tiles, graph.getTarget().getNumWorkerContexts(), 4};
    const poplar::Tensor seeds = graph.addVariable(poplar::UNSIGNED_INT, shape, "seeds");
    std::vector<unsigned> words(seeds.numElements());
    std::mt19937_64 generator(seed);
    for (unsigned &word : words)
      word = generator() >> 32;
    graph.setInitialValue(seeds.flatten(), poplar::ArrayRef<unsigned>(words));
    for (unsigned tile = 0; tile < tiles; ++tile)
      graph.setTileMapping(seeds[tile], tile);
    poplar::setHwSeeds(graph, seeds, setup, "seeds");
  }

  void compile(const std::string &text) {
    std::istringstream in(text);
    const ipu_bridge::Header header(in);
    findDevices(header);
    const poplar::Target &target = devices[0].getTarget();
    poplar::Graph graph(target);
    const ipu_bridge::Replay replay(graph, header, in);
    for (std::size_t k = 0; k < replay.writes.size(); ++k)
      if (replay.writes[k].numElements())
        graph.createHostWrite("write" + std::to_string(k), replay.writes[k]);
    for (const poplar::Tensor &tensor : replay.reads) {
      if (tensor.numElements())
        graph.createHostRead("read" + std::to_string(readSizes.size()), tensor);
      readSizes.push_back(tensor.numElements() * target.getTypeSize(tensor.elementType()));
    }

    poplar::OptionFlags options;
    poplar::program::Sequence setup;
    if (stochastic) {
      options.set("target.deterministicWorkers", "true");
      seedWorkers(graph, setup);
    }
    std::vector<poplar::program::Program> programs{setup};
    for (const poplar::program::Program &program : replay.programs) {
      poplar::program::Sequence sequence;
      if (hardware) { // IPUModel has no control register. All five bits are given: they start true.
        const poplar::FloatingPointBehaviour bits(false, false, false, stochastic, nanOnOverflow);
        poplar::setFloatingPointBehaviour(graph, sequence, bits, "numerics");
      }
      sequence.add(program);
      programs.push_back(sequence);
    }
    engine.reset(new poplar::Engine(graph, programs, options));
  }

  void attach() {
    for (poplar::Device &device : devices)
      if (device.attach()) {
        attached = &device;
        engine->load(device);
        return engine->run(0);
      }
    throw NoDevice("every suitable IPU is in use");
  }
};

} // namespace

int main(int count, char **arguments) {
  if (count != 6)
    return 2;
  std::FILE *in = fdopen(std::stoi(arguments[1]), "rb");
  std::FILE *out = fdopen(std::stoi(arguments[1]), "wb");
  Session session;
  session.hardware = std::string(arguments[2]) == "ipu";
  session.stochastic = std::stoi(arguments[3]);
  session.nanOnOverflow = std::stoi(arguments[4]);
  session.seed = std::stoull(arguments[5]);

  for (std::uint64_t request[3]; std::fread(request, sizeof request, 1, in);) {
    std::string bytes(request[2], '\0');
    if (std::fread(bytes.data(), 1, bytes.size(), in) != bytes.size())
      return 1;
    Status status = kDone;
    try {
      bytes = session.serve(request[0], request[1], std::move(bytes));
    } catch (const NoDevice &error) {
      status = kNoDevice, bytes = error.what();
    } catch (const poplar::graph_memory_allocation_error &error) {
      status = kNoMemory, bytes = error.what();
    } catch (const std::exception &error) {
      status = kFailed, bytes = error.what();
    }
    const std::uint64_t reply[2] = {status, bytes.size()};
    std::fflush(stdout); // what the codelets printed
    std::fwrite(reply, sizeof reply, 1, out);
    std::fwrite(bytes.data(), 1, bytes.size(), out);
    std::fflush(out);
  }
}
