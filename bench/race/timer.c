// Times one SavedModel on any library with TensorFlow's C API, and prints a line of JSON.
// Usage: timer LIBRARY MODEL_FOLDER THREADS SECONDS

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tensorflow/c/c_api.h"

enum { kMaxTensors = 16, kMaxRank = 8, kMaxRuns = 1 << 16 };

static void* library;

static void Die(const char* why) {
  fprintf(stderr, "timer: %s\n", why);
  exit(1);
}

static void* Symbol(const char* name) {
  void* found = dlsym(library, name);
  if (found == NULL) Die(dlerror());
  return found;
}

#define TF(name) ((__typeof__(TF_##name)*)Symbol("TF_" #name))

static void Check(TF_Status* status) {
  if (TF(GetCode)(status) != TF_OK) Die(TF(Message)(status));
}

static double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double PeakMegabytes(void) {
  char line[256];
  double kilobytes = 0;
  FILE* file = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, file) != NULL && sscanf(line, "VmHWM: %lf", &kilobytes) != 1) {
  }
  fclose(file);
  return kilobytes / 1024;
}

static TF_Output Find(TF_Graph* graph, char* name) {
  char* colon = strrchr(name, ':');
  *colon = 0;
  const TF_Output output = {TF(GraphOperationByName)(graph, name), atoi(colon + 1)};
  if (output.oper == NULL) Die(name);
  return output;
}

static TF_Tensor* ReadTensor(FILE* spec) {
  char path[256];
  int type = 0;
  int rank = 0;
  int64_t dims[kMaxRank];
  if (fscanf(spec, "%255s %d %d", path, &type, &rank) != 3 || rank > kMaxRank) Die("bad bench.txt");
  size_t bytes = TF(DataTypeSize)((TF_DataType)type);
  for (int i = 0; i < rank; bytes *= dims[i++]) {
    if (fscanf(spec, "%ld", &dims[i]) != 1) Die("bad bench.txt");
  }
  TF_Tensor* tensor = TF(AllocateTensor)((TF_DataType)type, dims, rank, bytes);
  FILE* file = fopen(path, "rb");
  if (file == NULL || fread(TF(TensorData)(tensor), 1, bytes, file) != bytes) Die(path);
  fclose(file);
  return tensor;
}

static int Ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

int main(int argc, char** argv) {
  if (argc != 5) Die("usage: timer LIBRARY MODEL_FOLDER THREADS SECONDS");
  const double start = Now();
  library = dlopen(argv[1], RTLD_LAZY);
  if (library == NULL) Die(dlerror());
  if (chdir(argv[2]) != 0) Die(argv[2]);

  TF_Status* status = TF(NewStatus)();
  TF_Graph* graph = TF(NewGraph)();
  TF_SessionOptions* options = TF(NewSessionOptions)();
  // A ConfigProto with THREADS within an op and -1 between ops, which is TensorFlow's lowest latency.
  const signed char config[] = {0x10, (signed char)atoi(argv[3]), 0x28, -1, -1, -1, -1, -1, -1, -1, -1, -1, 1};
  TF(SetConfig)(options, config, sizeof config, status);
  const char* tag = "serve";
  TF_Session* session = TF(LoadSessionFromSavedModel)(options, NULL, ".", &tag, 1, graph, NULL, status);
  Check(status);

  TF_Output feeds[kMaxTensors];
  TF_Output fetches[kMaxTensors];
  TF_Tensor* fed[kMaxTensors];
  TF_Tensor* fetched[kMaxTensors];
  int feed_count = 0;
  int fetch_count = 0;
  char kind[8];
  char name[512];
  FILE* spec = fopen("bench.txt", "r");
  if (spec == NULL) Die("no bench.txt");
  while (feed_count + fetch_count < kMaxTensors && fscanf(spec, "%7s %511s", kind, name) == 2) {
    if (strcmp(kind, "fetch") == 0) {
      fetches[fetch_count++] = Find(graph, name);
    } else {
      feeds[feed_count] = Find(graph, name);
      fed[feed_count++] = ReadTensor(spec);
    }
  }

  __typeof__(TF_SessionRun)* run = TF(SessionRun);
  __typeof__(TF_DeleteTensor)* delete_tensor = TF(DeleteTensor);
  static double times[kMaxRuns];
  const double seconds = atof(argv[4]);
  double first = 0;
  int runs = 0;
  do {
    const double before = Now();
    run(session, NULL, feeds, fed, feed_count, fetches, fetched, fetch_count, NULL, 0, NULL, status);
    if (runs == 0) Check(status);
    for (int i = 0; i < fetch_count; ++i) delete_tensor(fetched[i]);
    times[runs] = Now() - before;
    if (runs++ == 0) first = Now();
  } while (runs < kMaxRuns && (runs < 8 || Now() < first + seconds));
  Check(status);

  // The first quarter of the runs is warm-up.
  double* warm = times + runs / 4;
  const int count = runs - runs / 4;
  qsort(warm, count, sizeof *warm, Ascending);
  printf("{\"warm_ms\": %.6f, \"first_ms\": %.2f, \"peak_mb\": %.1f}\n", warm[count / 2] * 1e3, (first - start) * 1e3,
         PeakMegabytes());
  return 0;
}
