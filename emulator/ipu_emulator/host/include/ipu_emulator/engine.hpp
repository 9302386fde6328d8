// An engine is a process of the emulator's, which holds the graph and runs it.
#pragma once
#pragma GCC system_header

#include "graph.hpp"
#include "report.hpp"

namespace poplar {

namespace detail {
class Link;
}

struct StreamCallback {
  enum class Result { Success, NotAvailable };
  virtual ~StreamCallback() = default;
  virtual Result prefetch(void *) = 0;
  virtual void fetch(void *) = 0;
  virtual void complete() = 0;
  virtual void invalidatePrefetched() {}
};

struct LegacyStreamCallback : StreamCallback {
  Result prefetch(void *) final { return Result::NotAvailable; }
  void complete() final {}
};

class StreamCallbackHandle {
public:
  template <typename Callback>
  StreamCallbackHandle(std::unique_ptr<Callback> callback) : object(std::move(callback)) {}
  template <typename Function, typename = decltype(std::declval<Function &>()((void *)nullptr))>
  StreamCallbackHandle(Function function) : plain(std::move(function)) {}

  std::shared_ptr<StreamCallback> object;
  std::function<void(void *)> plain;
};

// The emulator's profile, as JSON.
struct ProfileValue {
  std::string json;
};
inline void serializeToJSON(std::ostream &out, const ProfileValue &value, bool = false) {
  out << value.json;
}

using ProgressFunc = std::function<void(int, int)>;

class Executable {
public:
  void serialize(std::ostream &out) const;
  static Executable deserialize(std::istream &in);

  std::string settings, graph;
  std::shared_ptr<detail::Link> link; // that has compiled them, if any has
};

Executable compileGraph(const Graph &, ArrayRef<program::Program>, const OptionFlags & = {},
                        ProgressFunc = {}, const DebugContext & = {});

class Engine {
  using Name = const std::string &;

public:
  Engine(Executable &&executable, const OptionFlags & = {});
  Engine(const Graph &graph, ArrayRef<program::Program> programs, const OptionFlags &options = {},
         ProgressFunc progress = {}, const DebugContext & = {})
      : Engine(compileGraph(graph, programs, options, progress)) {}
  Engine(const Graph &graph, const program::Program &program, const OptionFlags &options = {},
         ProgressFunc progress = {}, const DebugContext & = {})
      : Engine(compileGraph(graph, {&program, 1}, options, progress)) {}
  Engine(Engine &&) = default;
  Engine &operator=(Engine &&) = default;

  void load(const Device &device);
  void run(unsigned index = 0, Name debugName = "");
  void loadAndRun(const Device &device, unsigned index = 0) { load(device), run(index); }

  // With no end, the buffer is taken to be as large as the tensor.
  void writeTensor(Name handle, const void *begin, const void *end = nullptr);
  void readTensor(Name handle, void *begin, void *end = nullptr);
  template <typename T> void writeTensor(Name handle, ArrayRef<T> values) {
    writeTensor(handle, values.begin(), values.end());
  }

  // With an end, the buffer is a ring of transfers.
  void connectStream(Name handle, void *begin, void *end = nullptr);
  void connectStream(const DataStream &stream, void *begin, void *end = nullptr) {
    connectStream(stream.handle(), begin, end);
  }
  void connectStreamToCallback(Name handle, StreamCallbackHandle callback);
  void connectStreamToCallback(Name handle, unsigned replica, StreamCallbackHandle callback);
  void connectStreamToCallback(const DataStream &stream, StreamCallbackHandle callback) {
    connectStreamToCallback(stream.handle(), std::move(callback));
  }
  void copyToRemoteBuffer(const void *source, Name handle, int index, unsigned replica = 0);
  void copyFromRemoteBuffer(Name handle, void *destination, int index, unsigned replica = 0);

  void setPrintStream(std::ostream &out);
  void setPrintTensorStream(std::ostream &out);

  // The profile is counted rather than sampled, so it is always on.
  void enableExecutionProfiling() {}
  void disableExecutionProfiling() {}
  void printProfileSummary(std::ostream &out, const OptionFlags & = {});
  ProfileValue getProfile() const;
  ProfileValue getGraphProfile() const { return getProfile(); }
  ProfileValue getExecutionProfile() const { return getProfile(); }
  pva::Report getReport(bool = true) const;

private:
  std::shared_ptr<detail::Link> link;
  bool loaded = false;

  detail::Link &emulator() const;
  detail::Link &device(const char *call) const;
  std::size_t bytes(const char *kind, Name handle) const;
};

} // namespace poplar
