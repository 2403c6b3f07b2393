// Prints docs/ops.md from the op records.

#include <cstdio>
#include <string>

#include "ops/op.h"
#include "runnel/op_registry.h"

namespace runnel {
namespace {

const char* GradientOf(const OpRecord& record) {
  if (record.gradient == nullptr) return "";
  return record.gradient == ZeroGradient ? "stops" : "yes";
}

std::string Table() {
  OpList signatures;
  OpRegistry::Global()->Export(false, &signatures);
  std::string rows;
  std::string missing;
  int running = 0;
  for (const OpDef& signature : signatures.op()) {
    const OpRecord* record = FindOpRecord(signature.name());
    if (record == nullptr || !record->has_kernel())
      missing += Format("{}{}", missing.empty() ? "" : ", ", signature.name());
    if (record == nullptr) continue;
    running += record->has_kernel() ? 1 : 0;
    rows += Format("| {} | {} | {} | {} |\n", record->name, record->has_kernel() ? "yes" : "",
                   record->shape != nullptr ? "yes" : "", GradientOf(*record));
  }
  return Format(
      "# Ops\n\n"
      "`make op-table` writes this page from the op records.\n\n"
      "Runnel knows {} ops: the public ones of TensorFlow 2.19, and those of its [text models](text.md). All can be\n"
      "built, imported and exported, and {} of them run. A run that needs\n"
      "any of [the others](#ops-without-a-kernel) fails with `UNIMPLEMENTED` and lists them.\n"
      "A gradient that \"stops\" is zero on purpose. Conditionals, loops and calls are differentiated as wholes, as\n"
      "[Gradients](gradients.md) describes.\n\n"
      "| Op | Kernel | Shape rule | Gradient |\n| --- | --- | --- | --- |\n{}\n"
      "## Ops without a kernel\n\n{}\n",
      signatures.op_size(), running, rows, missing);
}

}  // namespace
}  // namespace runnel

int main() { return std::fputs(runnel::Table().c_str(), stdout) < 0 ? 1 : 0; }
