// Stands in for a large Const whose file lists only a few values, so that it takes no memory unless it runs.

#include "graph/tensor_proto.h"
#include "ops/op.h"
#include "runnel/proto/tensor.pb.h"

namespace runnel {
namespace {

void RepeatedShape(ShapeContext& c) { c.set_output(0, c.attrs().Shape("shape")); }

void Repeated(KernelContext& k) {
  const auto decode = [&] {
    TensorProto proto;
    Require(proto.ParseFromString(k.attrs().String("proto")), "the constant is damaged");
    return std::make_shared<Tensor>(TensorFromProto(proto));
  };
  k.set_output(0, k.NodeState<Tensor>(decode));
}

const OpRecord kOps[] = {
    {.name = "_RepeatedConst", .shape = RepeatedShape, .run = Repeated, .flags = kStateful | kReadOnly},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
