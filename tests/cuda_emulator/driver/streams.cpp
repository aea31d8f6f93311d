// Streams and events. Work runs only when something waits for it, so a missing wait shows as stale data.
#include <algorithm>
#include <chrono>
#include <deque>

#include "driver.hpp"

namespace cuda_emulator {

// Past either limit a stream runs its oldest work.
constexpr size_t MAX_QUEUED = 1024, MAX_QUEUED_BYTES = 64 << 20;

// The point at which a stream has done its first `count` tasks.
struct Mark {
    std::shared_ptr<Stream> stream;
    uint64_t count = 0;
};

struct Task {
    std::vector<Mark> after;
    std::function<void()> work;
    size_t bytes;
};

struct Stream {
    Context* context;
    bool is_blocking;  // ordered against the legacy default stream
    std::deque<Task> queue = {};
    uint64_t done = 0, polled = 0;
    size_t bytes = 0;
    std::shared_ptr<Graph> capture = {};  // which takes its work, while there is one
};

using Time = std::chrono::steady_clock::time_point;

struct Event {
    Context* context;
    bool is_timed;
    Mark mark = {};
    std::shared_ptr<Time> time = {};
};

static auto& streams = *new Handles<Stream>{"stream"};
static auto& events = *new Handles<Event>{"event"};
static CUstream legacy_streams[DEVICES];
static thread_local CUstream thread_streams[DEVICES];
static auto& busy_streams = lasting<std::vector<std::shared_ptr<Stream>>>();  // those with work, even if destroyed

static Mark end_of(const std::shared_ptr<Stream>& stream) { return {stream, stream->done + stream->queue.size()}; }
static bool is_reached(const Mark& mark) { return !mark.stream || mark.stream->done >= mark.count; }

// After a fault, a context's work is dropped.
static void reach(const Mark& mark) {
    while (!is_reached(mark)) {
        Stream& stream = *mark.stream;
        Task& task = stream.queue.front();
        for (const Mark& earlier : task.after) reach(earlier);
        try {
            if (task.work && !stream.context->fault) task.work();
        } catch (const Error& error) {
            report(error);
            stream.context->fault = error.code;
        }
        stream.bytes -= task.bytes;
        stream.queue.pop_front();
        stream.done++;
        if (stream.queue.empty()) busy_streams.erase(std::find(busy_streams.begin(), busy_streams.end(), mark.stream));
    }
}

// The first question about unfinished work is answered no. The next runs it, so that a polling loop ends.
static void poll(const Mark& mark) {
    if (is_reached(mark)) return;
    if (mark.stream->polled < mark.count) {
        mark.stream->polled = mark.count;
        throw Error{CUDA_ERROR_NOT_READY};
    }
    reach(mark);
}

static void create_stream(CUstream* handle, bool is_blocking) {
    streams.add(handle, std::make_shared<Stream>(Stream{&current_context(), is_blocking}));
}

std::shared_ptr<Stream> stream_of(CUstream handle) {
    if (!handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) {
        CUstream& own = (handle == CU_STREAM_PER_THREAD ? thread_streams : legacy_streams)[current_context().device];
        if (!streams.live.count(uintptr_t(own))) create_stream(&own, true);
        handle = own;
    }
    return streams.current(handle);
}

std::shared_ptr<Graph>& capture_of(CUstream handle) {
    Stream& stream = *stream_of(handle);
    if (stream.is_blocking) refuse(CUDA_ERROR_NOT_SUPPORTED, "capture on a blocking stream is not emulated");
    return stream.capture;
}

[[noreturn]] static void refuse_capture(Stream& stream, const char* what) {
    stream.capture->is_valid = false;
    refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "%s on a stream that is capturing", what);
}

// The work that the legacy default stream's implicit ordering puts before this stream's next task.
static std::vector<Mark> implicit_marks(const std::shared_ptr<Stream>& stream) {
    std::vector<Mark> marks;
    if (!stream->is_blocking) return marks;
    auto legacy = stream_of(CU_STREAM_LEGACY);
    for (auto& other : busy_streams)
        if (other != stream && other->context == stream->context && other->is_blocking &&
            (stream == legacy || other == legacy))
            marks.push_back(end_of(other));
    return marks;
}

static void add_task(const std::shared_ptr<Stream>& stream, Task task) {
    if (stream->capture) {
        if (task.bytes || !task.work) refuse_capture(*stream, "an upload or an event");
        return stream->capture->work.push_back(std::move(task.work));
    }
    for (Mark& mark : implicit_marks(stream)) task.after.push_back(std::move(mark));
    if (stream->queue.empty()) busy_streams.push_back(stream);
    stream->bytes += task.bytes;
    stream->queue.push_back(std::move(task));
    if (stream->queue.size() > MAX_QUEUED) reach({stream, stream->done + MAX_QUEUED / 2});
    while (stream->bytes > MAX_QUEUED_BYTES) reach({stream, stream->done + 1});
}

void enqueue(const std::shared_ptr<Stream>& stream, std::function<void()> work, size_t bytes) {
    add_task(stream, {{}, std::move(work), bytes});
}

void finish(const std::shared_ptr<Stream>& stream) {
    if (stream->capture) refuse_capture(*stream, "a wait");
    if (stream == stream_of(CU_STREAM_LEGACY))
        for (const Mark& mark : implicit_marks(stream)) reach(mark);
    reach(end_of(stream));
}

// The stream that became busy last goes first, which is the order most likely to show a missing wait.
static void finish_streams(Context* context) {
    auto waiting = busy_streams;
    for (auto at = waiting.rbegin(); at != waiting.rend(); ++at)
        if (!context || (*at)->context == context) reach(end_of(*at));
}

void finish(Context& context) { finish_streams(&context); }
void finish_everything() { finish_streams(nullptr); }

void free_streams(Context& context) {
    finish(context);
    streams.remove_all(context);
    events.remove_all(context);
}

}  // namespace cuda_emulator

CUresult cuStreamCreate(CUstream* handle, unsigned flags) {
    return api([&] {
        if (flags & ~CU_STREAM_NON_BLOCKING) throw Error{CUDA_ERROR_INVALID_VALUE};
        create_stream(handle, !flags);
    });
}

CUresult cuStreamDestroy(CUstream handle) {
    return api([&] {
        streams.remove(handle);
        // Its work stays queued, unless a program that never waits is making stream after stream.
        while (busy_streams.size() > 64) reach(end_of(busy_streams.front()));
    });
}

CUresult cuStreamSynchronize(CUstream handle) {
    return api([&] { finish(stream_of(handle)), current_context(); });
}

CUresult cuStreamQuery(CUstream handle) {
    return api([&] { poll(end_of(stream_of(handle))), current_context(); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    return api([&] {
        if (flags) throw Error{CUDA_ERROR_INVALID_VALUE};
        add_task(stream_of(stream), {{events.any(event)->mark}, nullptr, 0});
    });
}

CUresult cuEventCreate(CUevent* handle, unsigned flags) {
    return api([&] {
        if (flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
            refuse(CUDA_ERROR_NOT_SUPPORTED, "event flags %#x are not emulated", flags);
        events.add(handle, std::make_shared<Event>(Event{&current_context(), !(flags & CU_EVENT_DISABLE_TIMING)}));
    });
}

CUresult cuEventDestroy(CUevent handle) {
    return api([&] { events.remove(handle); });
}

CUresult cuEventRecord(CUevent handle, CUstream stream_handle) {
    return api([&] {
        auto stream = stream_of(stream_handle);
        Event& event = *events.current(handle);
        event.time = std::make_shared<Time>();
        enqueue(stream, [time = event.time] { *time = std::chrono::steady_clock::now(); });
        event.mark = end_of(stream);
    });
}

CUresult cuEventSynchronize(CUevent handle) {
    return api([&] {
        Event& event = *events.any(handle);
        reach(event.mark);
        event.context->check();
    });
}

CUresult cuEventQuery(CUevent handle) {
    return api([&] {
        Event& event = *events.any(handle);
        poll(event.mark);
        event.context->check();
    });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start_handle, CUevent end_handle) {
    return api([&] {
        Event &start = *events.any(start_handle), &end = *events.any(end_handle);
        if (!start.is_timed || !end.is_timed || !start.time || !end.time || start.context != end.context)
            refuse(CUDA_ERROR_INVALID_HANDLE, "timing needs two recorded events of one device, with timing enabled");
        if (!is_reached(start.mark) || !is_reached(end.mark)) throw Error{CUDA_ERROR_NOT_READY};
        *milliseconds = std::chrono::duration<float, std::milli>(*end.time - *start.time).count();
    });
}
