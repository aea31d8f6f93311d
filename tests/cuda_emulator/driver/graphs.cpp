// Graphs, as a stream captures them: a list of its work, with the arguments that this had then.
#include "driver.hpp"

namespace cuda_emulator {

static auto& graphs = *new Handles<Graph>{"graph"};
static auto& executables = *new Handles<Graph>{"executable graph"};

}  // namespace cuda_emulator

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    return api([&] {
        if (mode != CU_STREAM_CAPTURE_MODE_RELAXED) refuse(CUDA_ERROR_NOT_SUPPORTED, "only relaxed capture is emulated");
        if (capture_of(stream)) refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is capturing already");
        capture_of(stream) = std::make_shared<Graph>(Graph{&current_context()});
    });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* handle) {
    return api([&] {
        auto graph = std::move(capture_of(stream));
        if (!graph) refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
        if (!graph->is_valid) throw Error{CUDA_ERROR_STREAM_CAPTURE_INVALIDATED};
        if (getenv("CUDA_EMULATOR_LOSE_NODE")) graph->work.pop_back();
        graphs.add(handle, graph);
    });
}

CUresult cuGraphInstantiate(CUgraphExec* handle, CUgraph graph, unsigned long long flags) {
    return api([&] {
        if (flags) refuse(CUDA_ERROR_NOT_SUPPORTED, "graph flags %#llx are not emulated", flags);
        executables.add(handle, graphs.current(graph));
    });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream) {
    return api([&] {
        enqueue(stream_of(stream), [graph = executables.current(handle)] {
            for (auto& work : graph->work) work();
        });
    });
}

CUresult cuGraphDestroy(CUgraph handle) {
    return api([&] { graphs.remove(handle); });
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
    return api([&] { executables.remove(handle); });
}
