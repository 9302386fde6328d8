// Targets and devices. Every device is the emulator, shaped like the one that was asked for.
#pragma once
#pragma GCC system_header

#include "basics.hpp"

namespace poplar {

enum class TargetType { IPU, IPU_MODEL, CPU };
std::string toString(TargetType type);

class Target {
public:
  static Target createIPUTarget(unsigned numIPUs, const std::string &system);
  static Target createIPUTarget(unsigned numIPUs, unsigned tilesPerIPU, const std::string &system);
  static Target createCPUTarget();
  Target createVirtualTarget(unsigned numIPUs, unsigned tilesPerIPU) const;

  TargetType getTargetType() const { return type; }
  StringRef getTargetSystemString() const { return system; }
  StringRef getTargetArchString() const { return system; }
  unsigned getNumIPUs() const { return (tiles + tilesPerIPU - 1) / tilesPerIPU; }
  unsigned getTilesPerIPU() const { return tilesPerIPU; }
  unsigned getNumTiles() const { return tiles; }
  unsigned getNumWorkerContexts() const { return workers; }
  unsigned getBytesPerTile() const { return bytesPerTile; }
  std::uint64_t getMemoryBytes() const { return std::uint64_t(tiles) * bytesPerTile; }
  unsigned getExchangeBytesPerCycle() const { return 4; }
  unsigned getDataPathWidth() const { return 64; }
  unsigned getAtomicStoreGranularity() const { return 4; }
  unsigned getVectorWidth(const Type &element) const { return 8 / element.size; }
  unsigned getFloatVectorWidth() const { return getVectorWidth(FLOAT); }
  unsigned getHalfVectorWidth() const { return getVectorWidth(HALF); }
  std::size_t getTypeSize(const Type &element) const { return element.size; }
  double getTileClockFrequency() const { return frequency; }

  TargetType type = TargetType::IPU;
  std::string system = "ipu2";
  unsigned tiles = 1472, tilesPerIPU = 1472, workers = 6, bytesPerTile = 624 * 1024;
  double frequency = 1.33e9;
};

void copyFloatToDeviceHalf(const Target &, const float *source, void *destination, std::size_t count);
void copyDeviceHalfToFloat(const Target &, const void *source, float *destination, std::size_t count);

class Device {
public:
  Device() = default;
  explicit Device(const Target &target, unsigned id = 0)
      : target(target), id(id), attached(target.type != TargetType::IPU) {}
  Device(Device &&) = default;
  Device &operator=(Device &&) = default;
  static Device createCPUDevice() { return Device(Target::createCPUTarget()); }
  Device createVirtualDevice(unsigned tilesPerIPU);

  const Target &getTarget() const { return target; }
  unsigned getId() const { return id; }
  bool attach() const;
  void detach() const;

  Target target;
  unsigned id = 0;
  mutable bool attached = false;
};

// There is one device of each size, from 1 to 16 IPUs in powers of two.
class DeviceManager {
public:
  static DeviceManager createDeviceManager() { return {}; }
  std::vector<Device> getDevices(TargetType type, unsigned numIPUs, const OptionFlags & = {}) const;
  std::vector<Device> getDevices(const OptionFlags & = {}) const;
  Device getDevice(unsigned id, const OptionFlags & = {}) const;
  std::size_t getNumDevices() const { return getDevices().size(); }
};

struct IPUModel {
  explicit IPUModel(const char *version = "ipu2");
  Device createDevice(const OptionFlags & = {}, bool accurateHalf = false, unsigned id = 0) const;

  std::string IPUVersion;
  unsigned numIPUs = 1, tilesPerIPU, numWorkerContexts, memoryBytesPerTile;
  double tileClockFrequency;

  // These have no effect on the emulator.
  enum class RelativeSyncDelayType { AUTO, NO_DELAY };
  RelativeSyncDelayType relativeSyncDelay = RelativeSyncDelayType::AUTO;
  unsigned minIPUSyncDelay = 0;
  bool compileIPUCode = true;
};

} // namespace poplar
