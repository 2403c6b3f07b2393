// runnel._native: SharedModel and its calls, as capsules and functions on them. runnel/_native.pyi lists those.

#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include "arrays.h"
#include "process.h"
#include "runnel/shared_model.h"

namespace runnel::python {
namespace {

using Arguments = Span<PyObject* const>;

PyObject* raise_status;

template <class T>
constexpr const char* kCapsuleName = std::is_same_v<T, SharedModel> ? "runnel.Model" : "runnel.Call";

template <class T>
T& Unwrap(PyObject* capsule) {
  void* content = PyCapsule_GetPointer(capsule, kCapsuleName<T>);
  if (content == nullptr) throw Raised();
  return *static_cast<T*>(content);
}

template <class T>
Object Wrap(T content) {
  auto owned = std::make_unique<T>(std::move(content));
  Object capsule = Own(PyCapsule_New(owned.get(), kCapsuleName<T>, [](PyObject* self) { delete &Unwrap<T>(self); }));
  owned.release();
  return capsule;
}

// The value of the StatusOr that `body` gives without the GIL.
template <class Body>
auto Call(Body body) {
  const InLibrary unlocked;
  auto result = body();
  if (!result.ok()) throw StatusError(result.status());
  return std::move(*result);
}

int IntOf(PyObject* object) {
  int value = 0;
  if (!PyArg_Parse(object, "i", &value)) throw Raised();
  return value;
}

std::vector<std::string> TextsOf(PyObject* sequence) {
  const Object items = Own(PySequence_Tuple(sequence));
  std::vector<std::string> texts;
  for (Py_ssize_t i = 0; i < PyTuple_Size(items.get()); ++i)
    texts.emplace_back(BytesOf(PyTuple_GetItem(items.get(), i)));
  return texts;
}

Object Number(long value) { return Own(PyLong_FromLong(value)); }

// From the arguments that follow a path.
ModelOptions OptionsOf(Arguments arguments) {
  return {.tags = TextsOf(arguments[1]),
          .checkpoint = std::string(BytesOf(arguments[2])),
          .init_nodes = TextsOf(arguments[3]),
          .threads = IntOf(arguments[4]),
          .precision = std::string(BytesOf(arguments[5]))};
}

Object Load(Arguments arguments) {
  const std::string_view path = BytesOf(arguments[0]);
  const ModelOptions options = OptionsOf(arguments);
  return Wrap(std::move(*Call([&] { return SharedModel::Load(path, options); })));
}

// Takes what Load does and a signature's name. It reads the graph again, but no variables.
Object MayChangeState(Arguments arguments) {
  const std::string_view path = BytesOf(arguments[0]);
  const ModelOptions options = OptionsOf(arguments);
  const std::string_view name = BytesOf(arguments[6]);
  const std::unique_ptr<Model> model = Call([&] { return Model::Open(path, options); });
  return Own(PyBool_FromLong(std::ranges::any_of(model->summary().signatures, [&](const ModelSignature& signature) {
    return signature.name == name && model->MayChangeState(signature);
  })));
}

Object Ops(Arguments arguments) {
  const auto& counts = Unwrap<SharedModel>(arguments[0]).summary().op_counts;
  return TupleOf(counts, [](const auto& count) { return Text(count.first); });
}

Object Signatures(Arguments arguments) {
  const auto describe = [](const TensorSpec& spec) {
    // The summary keeps its default, so Python gets a copy.
    return Pack(
        Text(spec.name), Text(spec.tensor), Number(spec.dtype), ShapeOf(spec.shape), Number(spec.optional),
        spec.default_value ? Own(PyObject_CallMethod(ArrayOf(*spec.default_value).get(), "copy", nullptr)) : None());
  };
  return TupleOf(Unwrap<SharedModel>(arguments[0]).summary().signatures, [&](const ModelSignature& signature) {
    return Pack(Text(signature.name), TupleOf(signature.inputs, describe), TupleOf(signature.outputs, describe));
  });
}

Object Producer(Arguments arguments) { return Text(Unwrap<SharedModel>(arguments[0]).summary().producer); }

Object Children(Arguments arguments) {
  return TupleOf(Unwrap<SharedModel>(arguments[0]).ChildrenOf(IntOf(arguments[1])),
                 [](const auto& child) { return Pack(Text(child.first), Number(child.second)); });
}

// A method of the model that takes an object's number or a function's name.
template <class Result, class Key>
Result Ask(StatusOr<Result> (SharedModel::*method)(Key) const, Arguments arguments) {
  const SharedModel& model = Unwrap<SharedModel>(arguments[0]);
  std::remove_cvref_t<Key> key;
  if constexpr (std::is_same_v<Key, int>) {
    key = IntOf(arguments[1]);
  } else {
    key = BytesOf(arguments[1]);
  }
  return Call([&] { return (model.*method)(key); });
}

Object DescribeObject(Arguments arguments) { return Text(Ask(&SharedModel::DescribeObject, arguments)); }
Object DescribeFunction(Arguments arguments) { return Text(Ask(&SharedModel::DescribeFunction, arguments)); }
Object PrepareFunction(Arguments arguments) { return Wrap(Ask(&SharedModel::PrepareFunction, arguments)); }
Object PrepareRead(Arguments arguments) { return Wrap(Ask(&SharedModel::PrepareRead, arguments)); }
Object PrepareAssign(Arguments arguments) { return Wrap(Ask(&SharedModel::PrepareAssign, arguments)); }

Object Prepare(Arguments arguments) {
  const SharedModel& model = Unwrap<SharedModel>(arguments[0]);
  const std::vector<std::string> feeds = TextsOf(arguments[1]);
  const std::vector<std::string> fetches = TextsOf(arguments[2]);
  const std::vector<std::string> targets = TextsOf(arguments[3]);
  return Wrap(Call([&] { return model.Prepare(feeds, fetches, targets); }));
}

std::vector<Tensor> RunInterruptibly(const ModelCall& call, const Inputs& inputs) {
  const std::atomic<bool>* cancelled = InterruptFlag();
  // One that came just before has not set the flag.
  if (PyErr_CheckSignals() != 0) throw Raised();
  return Call([&] { return call.run(inputs.tensors(), cancelled); });
}

// The results are a tuple, or a dict if there are keys for them.
Object Run(Arguments arguments) {
  const ModelCall& call = Unwrap<ModelCall>(arguments[0]);
  const auto [labels, values, keys] = std::tie(arguments[1], arguments[2], arguments[3]);
  const Py_ssize_t count = std::ssize(call.input_types);
  if (PyTuple_Size(values) != count)
    throw StatusError(Status(StatusCode::kDataLoss, "the function does not take the inputs that the model says"));
  Inputs inputs(count);
  for (Py_ssize_t i = 0; i < count; ++i) inputs.Add(ItemOf(values, i), call.input_types[i], ItemOf(labels, i));
  std::vector<Tensor> results = RunInterruptibly(call, inputs);
  if (keys == Py_None) return TupleOf(results, [](Tensor& result) { return ArrayOf(std::move(result)); });
  Object named = Own(PyDict_New());
  for (Py_ssize_t i = 0; i < std::ssize(results); ++i) {
    if (PyDict_SetItem(named.get(), ItemOf(keys, i), ArrayOf(std::move(results[i])).get()) != 0) throw Raised();
  }
  return named;
}

// Runs `body` with every C++ exception turned into a Python one.
template <class Body>
PyObject* Guard(Body body) {
  const auto raise = [](const Status& status) {
    // A run that Ctrl-C has cancelled raises KeyboardInterrupt instead.
    if (PyErr_CheckSignals() != 0) return;
    const std::string_view message = status.message();
    Py_XDECREF(PyObject_CallFunction(raise_status, "iy#", status.raw_code(), message.data(), std::ssize(message)));
  };
  try {
    return body().release();
  } catch (const Raised&) {
  } catch (const StatusError& error) {
    raise(error.status());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

template <Object (*kFunction)(Arguments), int kCount>
PyMethodDef Method(const char* name) {
  const auto call = +[](PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
    if (count != kCount) return PyErr_Format(PyExc_TypeError, "expected %d arguments", kCount);
    return Guard([&] { return kFunction(Arguments(arguments, kCount)); });
  };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call)), METH_FASTCALL};
}

template <void (*kHook)()>
Object Hook(Arguments /*arguments*/) {
  kHook();
  return None();
}

PyMethodDef methods[] = {Method<Load, 6>("load"),
                         Method<MayChangeState, 7>("may_change_state"),
                         Method<Ops, 1>("ops"),
                         Method<Signatures, 1>("signatures"),
                         Method<Producer, 1>("producer"),
                         Method<Children, 2>("children"),
                         Method<DescribeObject, 2>("describe_object"),
                         Method<DescribeFunction, 2>("describe_function"),
                         Method<Prepare, 4>("prepare"),
                         Method<PrepareFunction, 2>("prepare_function"),
                         Method<PrepareRead, 2>("prepare_read"),
                         Method<PrepareAssign, 2>("prepare_assign"),
                         Method<Run, 4>("run"),
                         Method<Hook<BeforeFork>, 0>("before_fork"),
                         Method<Hook<AfterForkInParent>, 0>("after_fork_in_parent"),
                         Method<Hook<AfterForkInChild>, 0>("after_fork_in_child"),
                         {}};

PyModuleDef definition{PyModuleDef_HEAD_INIT, "runnel._native", nullptr, -1, methods};

Object CreateModule() {
  raise_status = Own(PyObject_GetAttrString(Own(PyImport_ImportModule("runnel.errors")).get(), "_raise")).release();
  ImportArrays();
  ImportProcess();
  Object module = Own(PyModule_Create(&definition));
  if (PyModule_AddStringConstant(module.get(), "version", RUNNEL_VERSION) != 0) throw Raised();
  return module;
}

}  // namespace
}  // namespace runnel::python

PyMODINIT_FUNC PyInit__native() { return runnel::python::Guard(runnel::python::CreateModule); }
