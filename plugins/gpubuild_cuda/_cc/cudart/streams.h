// Streams and events. Work runs in the order of the calls, which every stream's order allows.

struct CUstream_st { unsigned flags; };

extern "C" {

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* made, unsigned flags) {
    REQUIRE(made && flags <= cudaStreamNonBlocking, InvalidValue);
    return *(*made = (cudaStream_t)malloc(sizeof **made)) = {flags}, cudaSetDevice(0);
}
cudaError_t cudaStreamCreate(cudaStream_t* made) { return cudaStreamCreateWithFlags(made, 0); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* made, unsigned flags, int) { return cudaStreamCreateWithFlags(made, flags); }
cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
    return *flags = stream > cudaStreamPerThread ? stream->flags : 0, cudaSuccess;
}
cudaError_t cudaStreamGetPriority(cudaStream_t, int* priority) { return *priority = 0, cudaSuccess; }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) { return *status = cudaStreamCaptureStatusNone, cudaSuccess; }
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
    if (least) *least = 0;
    if (greatest) *greatest = 0;
    return cudaSuccess;
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    REQUIRE(stream > cudaStreamPerThread, InvalidResourceHandle);
    return free(stream), cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaDeviceSynchronize(); }
cudaError_t cudaStreamQuery(cudaStream_t) { return cudaDeviceSynchronize(); }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t event, unsigned) {
    cudaError_t error = cudaEventQuery(event);
    return error == cudaErrorNotReady ? cudaSuccess : error;
}
cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data, unsigned) {
    return callback(stream, cudaDeviceSynchronize(), data), cudaSuccess;
}
cudaError_t cudaLaunchHostFunc(cudaStream_t, cudaHostFn_t function, void* data) {
    TRY(cudaDeviceSynchronize());
    return function(data), cudaSuccess;
}
cudaError_t cudaEventCreate(cudaEvent_t* made) { return call("create_event").into(made); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* made, unsigned) { return cudaEventCreate(made); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return call("destroy_event", event); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) { return call("record_event", event); }
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) { return cudaEventRecord(event, stream); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return call("query_event", event, false); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return call("query_event", event, true); }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
    Word nanoseconds;
    TRY(call("elapsed", start, end).into(&nanoseconds));
    return *milliseconds = nanoseconds / 1e6, cudaSuccess;
}

}  // extern "C"
