// The double's devices and engine. The environment describes the machine:
//   DOUBLE_FOLDER   holds a lock for each IPU in use
//   DOUBLE_IPUS     how many IPUs there are
//   DOUBLE_DEVICE   the command that starts device.py
#include "poplar.hpp"

#include <cstdlib>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace poplar {

std::string versionString() { return "test double"; }

void OptionFlags::set(Name option, Name) {
  if (option != "target.deterministicWorkers")
    throw poplar_error("invalid option " + option);
}

IPUModel::IPUModel(const char *version) {
  if (std::string(version) != "ipu2")
    throw poplar_error("the double models only ipu2");
}

Device IPUModel::createDevice(OptionFlags, bool accurateHalf) const {
  if (!accurateHalf)
    throw poplar_error("without accurateHalf, IPUModel computes half as float");
  return {{numIPUs, tilesPerIPU, false}, 0};
}

std::vector<Device> DeviceManager::getDevices(TargetType, unsigned ipus) const {
  std::vector<Device> devices;
  for (std::size_t k = 0; k < std::stoul(std::getenv("DOUBLE_IPUS")) / ipus; ++k)
    devices.emplace_back(Target{ipus, 1472, true}, k);
  return devices;
}

bool Device::attach() {
  if (!target.hardware)
    return true;
  const std::string path = std::getenv("DOUBLE_FOLDER") + ("/ipu" + std::to_string(number));
  lock = open(path.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
  if (flock(lock, LOCK_EX | LOCK_NB))
    detach();
  return lock >= 0;
}

void Device::detach() {
  close(lock);
  lock = -1;
}

void setFloatingPointBehaviour(Graph &graph, program::Sequence &sequence,
                               const FloatingPointBehaviour &behaviour, Name) {
  if (!graph.target.hardware)
    throw poplar_error("IPUModel has no floating-point control register");
  sequence.add({"behaviour", behaviour.bits, {}, {}});
}

void setHwSeeds(Graph &graph, const Tensor &seeds, program::Sequence &, Name) {
  if (seeds.shape() != Shape{graph.target.getNumTiles(), 6, 4})
    throw poplar_error("seeds are [tiles, workers, 4]");
}

Engine::Engine(const Graph &graph, ArrayRef<program::Program> programs, const OptionFlags &)
    : recording(graph.record(programs)) {
  long bits = graph.target.hardware ? 0 : -1;
  for (const program::Program &program : programs)
    if (!program.steps.empty() && program.steps[0].kind == "behaviour")
      bits = program.steps[0].number;
  numerics = std::to_string(bits) + " " + std::to_string(graph.seed);
  int ends[2];
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
  if (!fork()) {
    dup2(ends[1], 0);
    execl("/bin/sh", "sh", "-c", std::getenv("DOUBLE_DEVICE"), nullptr);
    _exit(1);
  }
  close(ends[1]);
  from = fdopen(ends[0], "rb");
  to = fdopen(dup(ends[0]), "wb");
}

Engine::~Engine() {
  std::fclose(to);
  std::fclose(from);
  wait(nullptr);
}

std::string Engine::ask(Name request, Name payload) {
  if (!loaded || (loaded->target.hardware && loaded->lock < 0))
    throw poplar_error("the engine is not loaded on an attached device");
  std::fprintf(to, "%zu %s\n", payload.size(), request.c_str());
  std::fwrite(payload.data(), 1, payload.size(), to);
  std::fflush(to);
  char status[16];
  std::size_t size;
  if (std::fscanf(from, "%15s %zu", status, &size) != 2 || std::fgetc(from) != '\n')
    throw poplar_error("device.py ended");
  std::string reply(size, '\0');
  reply.resize(std::fread(reply.data(), 1, size, from));
  if (status == std::string("crash"))
    std::_Exit(70); // as a faulty codelet takes IPUModel's process with it
  if (status == std::string("memory"))
    throw graph_memory_allocation_error(reply);
  if (status != std::string("done"))
    throw poplar_error(reply);
  return reply;
}

void Engine::load(const Device &device) {
  loaded = &device;
  ask("load " + numerics, recording);
}

void Engine::run(unsigned index) { ask("run " + std::to_string(index)); }

void Engine::writeTensor(Name handle, const void *begin, const void *end) {
  ask("write " + handle, {static_cast<const char *>(begin), static_cast<const char *>(end)});
}

void Engine::readTensor(Name handle, void *begin, void *end) {
  const std::string bytes = ask("read " + handle);
  if (static_cast<char *>(begin) + bytes.size() != end)
    throw poplar_error("the buffer has another size than the tensor");
  bytes.copy(static_cast<char *>(begin), bytes.size());
}

} // namespace poplar
