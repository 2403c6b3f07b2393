#ifndef RUNNEL_EXPORT_H_
#define RUNNEL_EXPORT_H_

// Marks what the library exports. Everything else is hidden.
#define RUNNEL_API __attribute__((visibility("default")))

#endif  // RUNNEL_EXPORT_H_
