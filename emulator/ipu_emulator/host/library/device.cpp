#include "record.hpp"

namespace poplar {

std::string toString(TargetType type) {
  return type == TargetType::IPU ? "IPU" : type == TargetType::CPU ? "CPU" : "IPU_MODEL";
}

Target Target::createIPUTarget(unsigned numIPUs, const std::string &system) {
  Target target;
  target.system = system;
  if (system == "ipu1")
    target.tilesPerIPU = 1216, target.bytesPerTile = 256 * 1024, target.frequency = 1.6e9;
  else if (system != "ipu2" && system != "ipu21")
    detail::unsupported("the system '" + system + "' (choose ipu1, ipu2 or ipu21)");
  return target.createVirtualTarget(numIPUs, target.tilesPerIPU);
}

Target Target::createIPUTarget(unsigned numIPUs, unsigned tilesPerIPU, const std::string &system) {
  return createIPUTarget(numIPUs, system).createVirtualTarget(numIPUs, tilesPerIPU);
}

Target Target::createCPUTarget() {
  Target target = Target().createVirtualTarget(1, 1);
  target.type = TargetType::CPU;
  target.system = "cpu";
  target.workers = 1;
  target.bytesPerTile = 1 << 30;
  return target;
}

Target Target::createVirtualTarget(unsigned numIPUs, unsigned perIPU) const {
  if (numIPUs < 1 || numIPUs > 16 || perIPU < 1 || perIPU > 4096)
    detail::unsupported(detail::text("a target of ", numIPUs, " IPU(s) of ", perIPU, " tile(s)"));
  Target target = *this;
  target.tiles = numIPUs * perIPU;
  target.tilesPerIPU = perIPU;
  return target;
}

void copyFloatToDeviceHalf(const Target &, const float *source, void *to, std::size_t count) {
  std::copy_n(source, count, static_cast<IeeeHalf *>(to));
}

void copyDeviceHalfToFloat(const Target &, const void *source, float *to, std::size_t count) {
  std::copy_n(static_cast<const IeeeHalf *>(source), count, to);
}

Device Device::createVirtualDevice(unsigned tilesPerIPU) {
  if (tilesPerIPU > target.tilesPerIPU)
    detail::refuse("createVirtualDevice: an IPU has only ", target.tilesPerIPU, " tiles");
  Device device(target.createVirtualTarget(target.getNumIPUs(), tilesPerIPU), id);
  device.attached = attached;
  return device;
}

bool Device::attach() const { return attached = true; }
void Device::detach() const { attached = target.type != TargetType::IPU; }

std::vector<Device> DeviceManager::getDevices(const OptionFlags &) const {
  std::vector<Device> devices;
  for (unsigned id = 0; id < 5; ++id)
    devices.emplace_back(Target::createIPUTarget(1 << id, "ipu2"), id);
  return devices;
}

std::vector<Device> DeviceManager::getDevices(TargetType type, unsigned numIPUs,
                                              const OptionFlags &) const {
  std::vector<Device> devices;
  for (Device &device : getDevices())
    if (type == TargetType::IPU && device.target.getNumIPUs() == numIPUs)
      devices.push_back(std::move(device));
  return devices;
}

Device DeviceManager::getDevice(unsigned id, const OptionFlags &) const {
  std::vector<Device> devices = getDevices();
  if (id >= devices.size())
    detail::refuse("there is no device ", id);
  return std::move(devices[id]);
}

IPUModel::IPUModel(const char *version) : IPUVersion(version) {
  const Target target = Target::createIPUTarget(1, version);
  tilesPerIPU = target.tilesPerIPU;
  numWorkerContexts = target.workers;
  memoryBytesPerTile = target.bytesPerTile;
  tileClockFrequency = target.frequency;
}

Device IPUModel::createDevice(const OptionFlags &, bool, unsigned id) const {
  Target target = Target::createIPUTarget(numIPUs, tilesPerIPU, IPUVersion);
  target.type = TargetType::IPU_MODEL;
  target.workers = numWorkerContexts;
  target.bytesPerTile = memoryBytesPerTile;
  target.frequency = tileClockFrequency;
  return Device(target, id);
}

} // namespace poplar
