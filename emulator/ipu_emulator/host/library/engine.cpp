#include "link.hpp"

#include <ipu_emulator/engine.hpp>

namespace poplar {

using detail::quote;
using detail::refuse;
using std::size_t;

constexpr char EXECUTABLE[] = "ipu-executable 1";

static std::string optionWords(const OptionFlags &options) {
  std::string words;
  for (const auto &[option, value] : options)
    words += " " + quote(option + "=" + value);
  return words;
}

static void compile(Executable &executable) {
  executable.link = std::make_shared<detail::Link>();
  executable.link->ask("compile " + executable.settings, executable.graph);
}

Executable compileGraph(const Graph &graph, ArrayRef<program::Program> programs,
                        const OptionFlags &options, ProgressFunc progress, const DebugContext &) {
  const detail::Record &record = graph.record();
  const std::string settings = toString(record.target.type) + optionWords(options);
  const bool timeSets = settings.find(" profiler.programs.filter=") != std::string::npos;
  Executable executable = {settings, detail::write(record, programs, timeSets), nullptr};
  compile(executable);
  if (progress)
    progress(1, 1);
  return executable;
}

void Executable::serialize(std::ostream &out) const {
  out << EXECUTABLE << '\n' << settings << '\n' << graph;
}

Executable Executable::deserialize(std::istream &in) {
  Executable executable;
  std::string head;
  if (!std::getline(in, head) || head != EXECUTABLE)
    refuse("this is not an executable that the emulator saved");
  std::getline(in, executable.settings);
  executable.graph.assign(std::istreambuf_iterator<char>(in), {});
  return executable;
}

Engine::Engine(Executable &&executable, const OptionFlags &) {
  if (executable.link.use_count() != 1)
    compile(executable);
  link = std::move(executable.link);
}

detail::Link &Engine::emulator() const {
  if (!link)
    refuse("an Engine is used that was moved from");
  return *link;
}

detail::Link &Engine::device(const char *call) const {
  if (!loaded)
    refuse("Engine::", call, " comes before Engine::load");
  return emulator();
}

void Engine::load(const Device &device) {
  if (!device.attached)
    refuse<runtime_error>("Engine::load is given a device that is not attached");
  emulator().ask(detail::text("load ", device.target.getNumIPUs(), " ", device.target.tilesPerIPU));
  loaded = true;
}

void Engine::run(unsigned index, Name) { device("run").ask(detail::text("run ", index)); }

size_t Engine::bytes(const char *kind, Name handle) const {
  return std::stoull(emulator().ask(detail::text("size ", kind, " ", quote(handle))));
}

static void requireBuffer(const std::string &handle, const void *begin, const void *end, size_t size) {
  const std::ptrdiff_t given = static_cast<const char *>(end) - static_cast<const char *>(begin);
  if ((size && !begin) || (end && size_t(given) != size))
    refuse("'", handle, "' takes a buffer of ", size, " bytes, not ", begin ? given : 0);
}

void Engine::writeTensor(Name handle, const void *begin, const void *end) {
  const size_t size = bytes("write", handle);
  requireBuffer(handle, begin, end, size);
  device("writeTensor").ask("write " + quote(handle), {static_cast<const char *>(begin), size});
}

void Engine::readTensor(Name handle, void *begin, void *end) {
  const std::string values = device("readTensor").ask("read " + quote(handle));
  requireBuffer(handle, begin, end, values.size());
  values.copy(static_cast<char *>(begin), values.size());
}

void Engine::connectStream(Name handle, void *begin, void *end) {
  const size_t size = bytes("stream", handle);
  char *const first = static_cast<char *>(begin);
  const std::ptrdiff_t room = end ? static_cast<char *>(end) - first : size;
  if (size && (!begin || room <= 0 || room % size))
    refuse<stream_connection_error>("the stream '", handle, "' takes a multiple of ", size,
                                    " bytes, not ", begin ? room : 0);
  const bool toDevice = emulator().ask("connect " + quote(handle)) == "1";
  auto ring = [=, position = size_t(0)](void *transfer) mutable {
    char *const place = first + position;
    std::memcpy(toDevice ? transfer : place, toDevice ? place : transfer, size);
    position = size ? (position + size) % room : 0;
  };
  link->streams[handle] = {size, ring};
}

void Engine::connectStreamToCallback(Name handle, StreamCallbackHandle callback) {
  if (!callback.object && !callback.plain)
    refuse<stream_connection_error>("the stream '", handle, "' is given an empty callback");
  const size_t size = bytes("stream", handle);
  const bool toDevice = emulator().ask("connect " + quote(handle)) == "1";
  // Nothing is fetched ahead of time: prefetch is the first offer, and fetch the second.
  auto call = [=, object = callback.object](void *transfer) {
    if (!toDevice || object->prefetch(transfer) != StreamCallback::Result::Success)
      object->fetch(transfer);
    object->complete();
  };
  link->streams[handle] = {size, callback.plain ? callback.plain : call};
}

static void requireFirstReplica(unsigned replica) {
  if (replica)
    refuse<index_error>("there is no replica ", replica);
}

void Engine::connectStreamToCallback(Name handle, unsigned replica, StreamCallbackHandle callback) {
  requireFirstReplica(replica);
  connectStreamToCallback(handle, std::move(callback));
}

void Engine::copyToRemoteBuffer(const void *source, Name handle, int index, unsigned replica) {
  requireFirstReplica(replica);
  const std::string_view row(static_cast<const char *>(source), bytes("buffer", handle));
  device("copyToRemoteBuffer").ask(detail::text("store ", index, " ", quote(handle)), row);
}

void Engine::copyFromRemoteBuffer(Name handle, void *destination, int index, unsigned replica) {
  requireFirstReplica(replica);
  const std::string request = detail::text("recall ", index, " ", quote(handle));
  device("copyFromRemoteBuffer").ask(request).copy(static_cast<char *>(destination), -1);
}

void Engine::setPrintStream(std::ostream &out) { emulator().printed = &out; }
void Engine::setPrintTensorStream(std::ostream &out) { emulator().tensors = &out; }

void Engine::printProfileSummary(std::ostream &out, const OptionFlags &options) {
  out << emulator().ask("summary" + optionWords(options));
}

ProfileValue Engine::getProfile() const { return {emulator().ask("profile")}; }

pva::Report Engine::getReport(bool) const {
  pva::Report report;
  std::istringstream lines(emulator().ask("blocks"));
  pva::Block block;
  for (std::string kind, name; lines >> kind >> name >> block.where >> block.from >> block.to;) {
    const auto type = kind == "set" ? pva::Program::Type::OnTileExecute : pva::Program::Type::Block;
    block.what = std::make_shared<pva::Program>(pva::Program{detail::unquote(name.substr(1)), type});
    report.run.all.push_back(block);
  }
  return report;
}

} // namespace poplar

std::vector<pva::Block> pva::ExecutionReport::blocks(unsigned tile) const {
  std::vector<Block> found;
  std::copy_if(all.begin(), all.end(), std::back_inserter(found),
               [&](const Block &block) { return block.where == tile; });
  return found;
}
