#include "ops/state/handles.h"

#include <utility>

#include "ops/anonymous_name.h"

namespace runnel {

void HandlePairShape(ShapeContext& c) { c.set_output(0, {2}); }

void SetHandlePair(KernelContext& k, int output, const Tensor& handle) {
  if (IsRefType(k.output_type(output))) return k.set_output(output, handle);
  Tensor pair(k.output_type(output), {2});
  if (pair.dtype() == DT_STRING) {
    const Resource& resource = *handle.item<ResourceHandle>().resource;
    pair.base<tstring>()[0] = resource.container;
    pair.base<tstring>()[1] = resource.name;
  } else {
    FillElements(DT_RESOURCE, pair.data(), handle.data(), 2);
  }
  k.set_output(output, std::move(pair));
}

Resource& ResourceInput(KernelContext& k, int i) {
  const Tensor& handle = k.input(i);
  if (handle.dtype() == DT_STRING) {
    Require(handle.NumElements() == 2, "a string handle must have two elements, but has the shape {}", handle.shape());
    const std::string_view container = handle.base<tstring>()[0];
    const std::string_view name = handle.base<tstring>()[1];
    std::shared_ptr<Resource> found = k.run_resources().Find(container, name);
    if (found == nullptr) found = k.resources().Find(container, name);
    if (found == nullptr) Fail(StatusCode::kNotFound, "the resource {}/{} does not exist", container, name);
    return *found;
  }
  const Span<const ResourceHandle> handles = handle.values<ResourceHandle>();
  Require(!handles.empty() && handles[0].resource != nullptr, "the resource handle is empty");
  return *handles[0].resource;
}

Kernel PrepareNodeResource(KernelContext& k, bool by_node_name, std::shared_ptr<Resource> (*make)(KernelContext&)) {
  const bool anonymous = IsAnonymousName(k.attrs().StringOr("shared_name", ""));
  return [=, handle = Tensor()](KernelContext& k) mutable {
    if (anonymous) return k.set_output(0, HandleTensor(make(k)));
    if (handle.dtype() != DT_RESOURCE) handle = NodeResource(k, by_node_name, [&] { return make(k); });
    k.set_output(0, handle);
  };
}

void SetCheckedOutput(KernelContext& k, int i, Tensor value) {
  Require(value.dtype() == k.output_type(i), "expected a value of type {}, but found one of type {}", k.output_type(i),
          value.dtype());
  Require(k.output_shape(i).IsCompatibleWith(value.shape()), "expected a value of shape {}, but found one of shape {}",
          k.output_shape(i), value.shape());
  k.set_output(i, std::move(value));
}

}  // namespace runnel
