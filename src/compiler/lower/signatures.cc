#include "compiler/lower/signatures.h"

#include "graph/attr_conversion.h"
#include "runnel/op_registry.h"

namespace runnel::ir {

Attrs WithDefaults(std::string_view op, const Attrs& attrs) {
  Attrs complete = attrs;
  const OpDef* signature = OpRegistry::Global()->FindOpDef(op);
  if (signature == nullptr) return complete;
  for (const OpDef::AttrDef& attr : signature->attr()) {
    if (attr.has_default_value() && !attrs.Has(attr.name()))
      complete.Set(attr.name(), AttrFromProto(attr.default_value()));
  }
  return complete;
}

}  // namespace runnel::ir
