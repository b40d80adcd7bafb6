template <unsigned N> __global__ void sized(int* out, int entry, int größe, int) {
    *out = N + entry * größe;
}
template __global__ void sized<256>(int*, int, int, int);

template <class... T> __global__ void total(int* out, T... terms) { *out = (terms + ...); }
template __global__ void total(int*, int, short);

template <class T> __device__ T tally;
__global__ void namesakes(int* out) {
    { static int calls; out[0] = calls += 1; }
    { static int calls; out[1] = calls += 2; }
    out[2] = tally<int> += 3, out[3] = tally<float> += 4;
}

template <class F> __global__ void fill(int* out, F f) { *out = f(); }
void launch(int n) { fill<<<1, 1>>>(nullptr, [=] __device__() { return n + 1; }); }
