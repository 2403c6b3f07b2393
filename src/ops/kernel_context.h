#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "base/attrs.h"
#include "base/function_ref.h"
#include "base/thread_pool.h"
#include "ops/shape_context.h"
#include "runnel/tensor.h"

namespace runnel {

class ResourceManager;
class RunControl;

// What a kernel works with. The shape rule has already accepted these inputs. A kernel fails by throwing, and the
// executor adds the node's name. Tensors are aligned only to their element type.
class KernelContext : public NodeContext {
 public:
  // Never overwrite an input. It may lie in a plan's slot, so only ops that are stateful or give a variant may keep
  // it beyond the call; set_output is always safe.
  const Tensor& input(int i) const { return *inputs_[i]; }
  // Input i, moved out if nothing reads it afterwards, so that a kernel that then holds the only reference may update
  // it in place. input(i) must not be used again.
  virtual Tensor TakeInput(int i) = 0;

  // What the rule said of output i.
  virtual const Shape& output_shape(int i) const = 0;
  // Output i, whose shape the rule has fully decided. Numbers start uninitialised.
  Tensor& output(int i) {
    Tensor& tensor = *outputs_[i];
    return tensor.data() != nullptr ? tensor : AllocateOutput(i);
  }
  // Output i, for kernels that work out the shape from the data.
  virtual Tensor& output(int i, const TensorShape& shape) = 0;
  // Shares `tensor`, or copies it where the memory plan needs that. A reference output takes a handle tensor.
  virtual void set_output(int i, Tensor tensor) = 0;

  virtual ThreadPool& pool() const = 0;
  // Uninitialised memory, aligned to 64 bytes and valid until the next call or the end of the kernel.
  virtual void* Scratch(size_t bytes) = 0;
  template <class T>
  T* Scratch(size_t count) {
    return static_cast<T*>(Scratch(count * sizeof(T)));
  }

  // For `prepare`: an input whose contents the returned kernel depends on. Of the others it may use only the shapes.
  virtual const Tensor& value(int i) = 0;
  // Whether input i is the same on every run of this plan, as weights are.
  virtual bool is_constant(int i) const = 0;
  // Something costly that depends only on `key` and on constant tensors, such as packed weights. It is shared by all
  // the plans of a session for as long as one holds it.
  template <class T>
  std::shared_ptr<const T> Derived(Span<const Tensor> sources, std::string_view key,
                                   FunctionRef<std::shared_ptr<const T>()> make) {
    return std::static_pointer_cast<const T>(FindDerived(sources, key, [&] { return make(); }));
  }

  // State that this node keeps for the life of the session, such as a random stream. Concurrent runs share it.
  template <class T>
  T& NodeState(FunctionRef<std::shared_ptr<T>()> make) {
    return *static_cast<T*>(FindNodeState([&] { return make(); }));
  }
  // The session's resources, and those that end with this run.
  virtual ResourceManager& resources() const = 0;
  virtual ResourceManager& run_resources() const = 0;
  // Deadline, cancellation and permission to touch files.
  virtual const RunControl& control() const = 0;
  // Runs a function of the graph's library.
  virtual std::vector<Tensor> Call(const FunctionAttr& function, Span<const Tensor> arguments) = 0;

 protected:
  ~KernelContext() = default;
  virtual Tensor& AllocateOutput(int i) = 0;
  virtual std::shared_ptr<const void> FindDerived(Span<const Tensor> sources, std::string_view key,
                                                  FunctionRef<std::shared_ptr<const void>()> make) = 0;
  virtual void* FindNodeState(FunctionRef<std::shared_ptr<void>()> make) = 0;

  Tensor* const* inputs_ = nullptr;
  Tensor* const* outputs_ = nullptr;
};

}  // namespace runnel
