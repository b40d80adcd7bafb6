// Enough of OpenMP for host code to parse.
#pragma once

extern "C" {
double omp_get_wtime();
int omp_get_max_threads(), omp_get_num_procs(), omp_get_num_threads(), omp_get_thread_num();
void omp_set_dynamic(int), omp_set_num_threads(int);
}
