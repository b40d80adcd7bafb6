template <unsigned N> __global__ void sized(int* out, int entry, int größe, int) {
    *out = N + entry * größe;
}
template __global__ void sized<256>(int*, int, int, int);

template <class... T> __global__ void total(int* out, T... terms) { *out = (terms + ...); }
template __global__ void total(int*, int, short);
