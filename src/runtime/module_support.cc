#include "runtime/module_support.h"

#include "base/error.h"
#include "compiler/import/stablehlo.h"
#include "graph/attr_conversion.h"
#include "runnel/op_registry.h"

namespace runnel {

std::set<std::string> UnsupportedInModule(const NodeDef& node) {
  std::set<std::string> unsupported;
  const Status status = CatchBadInput([&] {
    unsupported = ir::UnsupportedInModule(DecodeAttrs(node, *OpRegistry::Global()->FindOpDef(ir::kModuleFunction)));
  });
  if (!status.ok()) unsupported.insert(Format("{} ({})", node.op(), status.message()));
  return unsupported;
}

}  // namespace runnel
