#include "runtime/eager_context.h"

#include <algorithm>
#include <utility>

#include "graph/attr_conversion.h"
#include "ops/stored_inputs.h"
#include "runtime/configured_session.h"

namespace runnel {
namespace {

// Programs that vary an attribute without end must not fill the memory.
constexpr size_t kMostKernels = 4096;
constexpr int64_t kMostIdleScratchBytes = 64 << 10;

template <class T>
void AppendBytes(const T& value, std::string& key) {
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

SessionSettings EagerSettings(const ConfigProto& config) {
  SessionSettings settings = SettingsFromConfig(config);
  settings.eager = true;
  return settings;
}

// A function's own plan decides for a call.
bool MayKeepInputs(const OpInstance& op) {
  return !NamesFunction(op.attrs) && (MayStoreInputs(op) || std::ranges::count(op.output_types, DT_VARIANT) > 0);
}

}  // namespace

struct EagerContext::Prepared {
  Prepared(std::shared_ptr<const OpDef> of, OpInstance instance, KernelEnvironment& step)
      : signature(std::move(of)), op(std::move(instance)), environment(step.host), call(op, environment) {
    environment.caller = &step;
  }

  const std::shared_ptr<const OpDef> signature;  // Held, since its address is part of the key.
  const OpInstance op;
  const bool may_keep_inputs = MayKeepInputs(op);
  KernelEnvironment environment;
  KernelCall call;
  std::atomic<bool> busy{true};
};

EagerContext::EagerContext(const ConfigProto& config)
    : graph_(std::make_shared<Graph>()),
      session_(graph_, &graph_mutex_, EagerSettings(config)),
      step_(session_.host()) {
  step_.RunResources();  // Made now, since threads share it.
}

EagerContext::~EagerContext() = default;

std::shared_ptr<const OpDef> EagerContext::Signature(std::string_view name) {
  const OpDef* op = OpRegistry::Global()->FindOpDef(name);
  if (op == nullptr) {
    const std::lock_guard lock(mutex_);
    if (const auto found = added_.find(name); found != added_.end()) return found->second.signature;
    ThrowIfError(OpRegistry::Global()->LookUpOpDef(name, &op));
  }
  return {std::shared_ptr<const OpDef>(), op};  // Ops last for ever, and need no count.
}

Attrs EagerContext::Completed(const OpDef& op, const Attrs& attrs) {
  Attrs all = attrs;
  for (const OpDef::AttrDef& attr : op.attr()) {
    if (all.Has(attr.name())) continue;
    if (!attr.has_default_value()) Fail(StatusCode::kNotFound, "the attribute '{}' has not been set", attr.name());
    all.Set(attr.name(), AttrFromProto(attr.default_value()));
  }
  return all;
}

OpInstance EagerContext::Instantiate(const OpDef& op, const Attrs& attrs, Span<const Tensor* const> inputs) const {
  OpInstance instance{FindOpRecord(op.name()), op.name(), Completed(op, attrs)};
  ValidateAttrs(op, instance.attrs);
  for (const OpDef::ArgDef& arg : op.input_arg()) ArgTypes(arg, instance.attrs, instance.input_types);
  for (const OpDef::ArgDef& arg : op.output_arg()) ArgTypes(arg, instance.attrs, instance.output_types);
  Require(inputs.size() == instance.input_types.size(), "it takes {} inputs, but has {}", instance.input_types.size(),
          inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    Require(inputs[i]->dtype() == instance.input_types[i], "input {} must be {}, but is {}", i, instance.input_types[i],
            inputs[i]->dtype());
  }
  if (std::ranges::any_of(instance.output_types, IsRefType)) {
    Fail(StatusCode::kUnimplemented, "references exist only in graphs; use resources, such as VarHandleOp gives");
  }

  if (OpRegistry::Global()->FindOpDef(op.name()) == nullptr) {
    instance.record = FindOpRecord("_Call");
    instance.attrs = {{"f", FunctionAttr{op.name(), std::make_shared<const Attrs>(std::move(instance.attrs))}}};
  }
  if (instance.record == nullptr || !instance.record->has_kernel())
    Fail(StatusCode::kUnimplemented, "Runnel has no kernel for it");
  // A kernel's state goes by its name, but so does a shared resource, which must stay.
  if (generation_ > 0 && !instance.attrs.Has("shared_name")) instance.name += Format("_{}", generation_.load());
  return instance;
}

EagerContext::Prepared& EagerContext::Borrow(const std::shared_ptr<const OpDef>& op, const Attrs& attrs,
                                             Span<const Tensor* const> inputs) {
  std::string key;
  key.reserve(256);
  AppendBytes(reinterpret_cast<uintptr_t>(op.get()), key);
  attrs.AppendKey(key);
  for (const Tensor* input : inputs) key += static_cast<char>(input->dtype());

  std::unique_lock lock(mutex_);
  for (auto [at, end] = kernels_.equal_range(key); at != end; ++at) {
    Prepared& prepared = *at->second;
    if (prepared.busy.load(std::memory_order_acquire)) continue;
    prepared.busy.store(true, std::memory_order_relaxed);
    return prepared;
  }
  const bool is_full = kernels_.size() >= kMostKernels;
  lock.unlock();
  if (is_full) DropIdleKernels();
  auto made = std::make_unique<Prepared>(op, Instantiate(*op, attrs, inputs), step_);
  // A tensor among the attributes may be large and seldom comes again, so the next such kernel replaces this one.
  const bool is_transient = std::ranges::any_of(
      attrs.entries(), [](const Attrs::Entry& attr) { return attr.second.kind() == Attr::Kind::kTensor; });
  lock.lock();
  if (is_transient) {
    key.clear();
    for (auto [at, end] = kernels_.equal_range(key); at != end;)
      at = at->second->busy ? std::next(at) : kernels_.erase(at);
  }
  return *kernels_.emplace(key, std::move(made))->second;
}

void EagerContext::Execute(const std::shared_ptr<const OpDef>& op, const Attrs& attrs, Span<const Tensor* const> inputs,
                           FunctionRef<Span<Tensor* const>(int)> place_results) {
  const auto give_back = [](Prepared* prepared) {
    Slots& scratch = prepared->environment.scratch;
    if (scratch.capacity(0) > kMostIdleScratchBytes) scratch.Release();
    prepared->busy.store(false, std::memory_order_release);
  };
  try {
    const std::unique_ptr<Prepared, decltype(give_back)> prepared(&Borrow(op, attrs, inputs), give_back);
    KernelCall& call = prepared->call;
    const Span<Tensor* const> results = place_results(call.num_outputs());
    std::vector<Tensor> copies(prepared->may_keep_inputs ? inputs.size() : 0);
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (copies.empty()) {
        call.BindInput(i, const_cast<Tensor*>(inputs[i]));  // Without kLastUse the call only reads it.
      } else {
        copies[i] = PrivateCopy(*inputs[i]);
        call.BindInput(i, &copies[i], KernelCall::kLastUse);
      }
    }
    for (size_t i = 0; i < results.size(); ++i) call.BindOutput(static_cast<int>(i), results[i]);
    const ScopedFlushDenormals flush;
    call.Run();
  } catch (...) {
    RethrowWithContext(Format("cannot execute {}", op->name()));
  }
}

void EagerContext::DropIdleKernels() {
  const std::lock_guard lock(mutex_);
  std::erase_if(kernels_, [](const auto& entry) { return !entry.second->busy; });
}

void EagerContext::ClearKernels() {
  ++generation_;
  DropIdleKernels();
  session_.ForgetFunction("");
}

void EagerContext::AddFunction(FunctionDef function) {
  auto signature = std::make_shared<const OpDef>(function.signature());
  const std::lock_guard graph_lock(graph_mutex_);
  ThrowIfError(graph_->AddFunctionDef(std::move(function)));
  const std::lock_guard lock(mutex_);
  ++added_.try_emplace(signature->name(), Added{signature}).first->second.count;
}

void EagerContext::RemoveFunction(std::string_view name) {
  const std::lock_guard graph_lock(graph_mutex_);
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = added_.find(name); found != added_.end()) {
      if (--found->second.count > 0) return;
      std::erase_if(kernels_, [&](const auto& entry) {
        return entry.second->signature == found->second.signature && !entry.second->busy;
      });
      added_.erase(found);
    }
  }
  ThrowIfError(graph_->mutable_flib_def()->RemoveFunction(name));
  // Definitions are read only under the lock, and programs borrow nothing from them.
  graph_->mutable_flib_def()->FreeRemoved();
  // Decoded constants are known by their address and the count of edits, and the address may now come again.
  graph_->source_node()->mutable_def();
  session_.ForgetFunction(name);
}

void EagerContext::ReadFunction(std::string_view name, FunctionRef<void(const FunctionDef&)> read) {
  const std::lock_guard lock(graph_mutex_);
  if (const FunctionDef* function = graph_->flib_def().Find(name)) read(*function);
}

void EagerContext::EndStep() {
  int open = open_steps_;
  while (open > 0 && !open_steps_.compare_exchange_weak(open, open - 1)) {
  }
  if (open == 1) step_.RunResources().Clear();
}

}  // namespace runnel
