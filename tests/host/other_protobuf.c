// Stands for another version of protobuf: it has the functions that registering a message calls, under the same names,
// and none of them can be used on the objects of Runnel's version.

#include <stdlib.h>

#define IMPOSTOR(name, symbol)                                            \
  __attribute__((visibility("default"))) void name(void) __asm__(symbol); \
  void name(void) { abort(); }

IMPOSTOR(AddDescriptors, "_ZN6google8protobuf8internal20AddDescriptorsRunnerC1EPKNS1_15DescriptorTableE")
IMPOSTOR(AddGeneratedFile, "_ZN6google8protobuf14DescriptorPool24InternalAddGeneratedFileEPKvi")
IMPOSTOR(InitDefaults, "_ZN6google8protobuf8internal24InitProtobufDefaultsSlowEv")
