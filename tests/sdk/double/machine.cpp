// A machine whose IPUs can be missing or in use, in place of the front end's ever-ready devices.
//   DOUBLE_IPUS     how many IPUs there are
//   DOUBLE_FOLDER   holds a lock for each device in use
#include <poplar/DeviceManager.hpp>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

namespace poplar {

static int lock = -1;

std::vector<Device> DeviceManager::getDevices(TargetType, unsigned ipus, const OptionFlags &) const {
  std::vector<Device> devices;
  for (unsigned id = 0; id < std::stoul(std::getenv("DOUBLE_IPUS")) / ipus; ++id)
    devices.emplace_back(Target::createIPUTarget(ipus, "ipu2"), id);
  return devices;
}

bool Device::attach() const {
  if (target.type != TargetType::IPU)
    return true;
  const std::string path = std::getenv("DOUBLE_FOLDER") + ("/ipu" + std::to_string(id));
  lock = open(path.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
  attached = true;
  if (flock(lock, LOCK_EX | LOCK_NB))
    detach();
  return attached;
}

void Device::detach() const {
  close(lock);
  attached = false;
}

} // namespace poplar
