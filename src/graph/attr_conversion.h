#pragma once

// Between attributes as protos and as the compiler and kernels see them. Everything here throws StatusError.

#include <vector>

#include "base/attrs.h"
#include "runnel/proto/node_def.pb.h"
#include "runnel/proto/op_def.pb.h"

namespace runnel {

// Placeholders, also those in the attributes of functions, take their values from `bindings`.
Attr AttrFromProto(const AttrValue& value, const Attrs* bindings = nullptr);
void AttrToProto(const Attr& attr, AttrValue* value);

// With defaults, and without the bulky annotations that no kernel reads: _output_shapes, _input_shapes, _handle_*,
// _class, config and config_proto.
Attrs DecodeAttrs(const NodeDef& node, const OpDef& op_def, const Attrs* bindings = nullptr);

// Appends the types of the tensors of one argument, reference types included.
void ArgTypes(const OpDef::ArgDef& arg, const Attrs& attrs, std::vector<DataType>& append_to);

// Checks that each attribute of the signature is there, of its kind, allowed and not below its minimum.
void ValidateAttrs(const OpDef& op_def, const Attrs& attrs);

}  // namespace runnel
