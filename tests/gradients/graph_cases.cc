// Gradients through control flow, functions, containers and variables.

#include "gradients/check.h"

namespace runnel::test {
namespace {

using Name = std::string;

Tensor Values(const TensorShape& shape, uint64_t seed = 1) { return Random(DT_DOUBLE, shape, seed); }
Name Mul(Problem& p, const Name& a, const Name& b) { return p.Op("Mul", {a, b}); }
Name Add(Problem& p, const Name& a, const Name& b) { return p.Op("AddV2", {a, b}); }
// Needs both its inputs and its result for its gradient.
Name Mix(Problem& p, const Name& a, const Name& b) { return p.Op("Sin", {Mul(p, p.Op("Tanh", {a}), b)}); }
Name IsEven(Problem& p, const Name& i, const Name& two) {
  return p.Op("Equal", {p.Op("FloorMod", {i, two}), p.Op("ZerosLike", {i})});
}
Name Next(Problem& p, const Name& i) { return Add(p, i, p.Op("OnesLike", {i})); }
Name Read(Problem& p, const Name& handle) { return p.Op("ReadVariableOp", {handle}, {{"dtype", DT_DOUBLE}}); }

using Branch = std::function<Name(const Name&)>;

Name Cond(Problem& p, const Name& test, const Name& x, const Branch& on_true, const Branch& on_false) {
  const Name fork = p.Op("Switch", {x, test});
  return p.Op("Merge", {Names{on_false(fork), on_true(OutputOf(fork, 1))}});
}

// A loop of `iterations` iterations, whose body gets the iteration's number first.
Names Repeat(Problem& p, const Name& zero, const Name& iterations, Names inputs,
             const std::function<Names(const Names&)>& body) {
  inputs.insert(inputs.begin(), zero);
  Names results = p.Loop(
      inputs, [&](const Names& v) { return p.Op("Less", {v[0], p.Invariant(iterations)}); },
      [&](const Names& v) {
        Names next = body(v);
        next.insert(next.begin(), Next(p, v[0]));
        return next;
      });
  return {results.begin() + 1, results.end()};
}

using Body = std::function<Names(Problem&, const Names&)>;

Names While(Problem& p, int iterations, Names inputs, std::vector<DataType> types, const Body& body) {
  inputs.insert(inputs.begin(), p.Int(0));
  types.insert(types.begin(), DT_INT32);
  const FunctionAttr test =
      p.Function(types, [&](Problem& f, const Names& v) { return Names{f.Op("Less", {v[0], f.Int(iterations)})}; });
  const FunctionAttr step = p.Function(types, [&](Problem& f, const Names& v) {
    Names next = body(f, v);
    next.insert(next.begin(), Next(f, v[0]));
    return next;
  });
  const Names results = p.Outputs(p.Op("While", {inputs}, {{"cond", test}, {"body", step}}));
  return {results.begin() + 1, results.end()};
}

const std::vector<DataType> kOne = {DT_DOUBLE};
const std::vector<DataType> kTwo = {DT_DOUBLE, DT_DOUBLE};

Names MixBody(Problem& f, const Names& v) { return {Mix(f, v[0], v[1])}; }
Names CosBody(Problem& f, const Names& v) { return {f.Op("Cos", {f.Op("Square", {v[0]})})}; }

Name If(Problem& p, const Name& test, const Name& a, const Name& b) {
  return p.Op("If", {test, Names{a, b}},
              {{"then_branch", p.Function(kTwo, MixBody)}, {"else_branch", p.Function(kTwo, CosBody)}, {"Tout", kOne}});
}

// `w` reaches its branch without a Switch.
Name NestedConds(Problem& p, const Name& first, const Name& second, const Name& x, const Name& w) {
  const auto inner = [&](const Name& v) {
    return Cond(
        p, second, v, [&](const Name& u) { return Mix(p, u, w); }, [&](const Name& u) { return p.Op("Exp", {u}); });
  };
  return Mul(p, w, Cond(p, first, x, inner, [&](const Name& v) { return p.Op("ZerosLike", {v}); }));
}

Names Switches(Problem& p) {
  const Name x = p.Varying(Values({3}));
  const Name w = p.Varying(Values({3}, 2));
  Names ys;
  for (const int truths : {0, 1, 2, 3})
    ys.push_back(NestedConds(p, p.Fixed(Tensor(truths % 2 == 1)), p.Fixed(Tensor(truths >= 2)), x, w));
  return ys;
}

Names IndexedSwitches(Problem& p) {
  const Name x = p.Varying(Values({3}));
  Names ys;
  for (const int index : {0, 1, 2}) {
    const Names ways = p.Outputs(p.Op("_SwitchN", {x, p.Fixed(Tensor(index))}, {{"num_outs", 3}}));
    ys.push_back(p.Op("Merge", {Names{p.Op("Sin", {ways[0]}), p.Op("OnesLike", {ways[1]}), Mix(p, ways[2], x)}}));
  }
  return ys;
}

Names MergeWithDefault(Problem& p) {
  const Name taken = OutputOf(p.Op("Switch", {p.Varying(Values({3})), p.Fixed(Tensor(false))}), 1);
  return {p.Op("Merge", {Names{p.Op("Sin", {taken}), p.Op("Cos", {p.Varying(Values({3}, 2))})}})};
}

Names Ifs(Problem& p) {
  const Name a = p.Varying(Values({3}));
  const Name b = p.Varying(Values({3}, 2));
  return {If(p, p.Fixed(Tensor(true)), a, b), If(p, p.Fixed(Tensor(0.0F)), a, b)};
}

Names Cases(Problem& p) {
  const Names inputs = {p.Varying(Values({3})), p.Varying(Values({3}, 2))};
  const std::vector branches = {p.Function(kTwo, CosBody),
                                p.Function(kTwo, [](Problem&, const Names& v) { return Names{v[1]}; }),
                                p.Function(kTwo, MixBody)};
  Names ys;
  for (const int index : {0, 1, 2, -1, 7})
    ys.push_back(p.Op("Case", {p.Fixed(Tensor(index)), inputs}, {{"branches", branches}, {"Tout", kOne}}));
  return ys;
}

Names Calls(Problem& p) {
  const FunctionAttr outer = p.Function(kTwo, [](Problem& f, const Names& v) {
    const FunctionAttr mix = f.Function(kTwo, MixBody);
    const Name once = f.Op(mix.name, {v[0], v[1]});
    return Names{f.Op("PartitionedCall", {Names{once, v[0]}}, {{"f", mix}, {"Tout", kOne}}), v[1], once};
  });
  const Name a = p.Varying(Values({3}));
  const Name b = p.Varying(Values({}, 2));
  Names ys =
      p.Outputs(p.Op("StatefulPartitionedCall", {Names{a, b}}, {{"f", outer}, {"Tout", std::vector(3, DT_DOUBLE)}}));
  ys.push_back(p.Op(outer.name, {ys[0], a}));
  return ys;
}

Names CondsInCall(Problem& p) {
  const FunctionAttr f = p.Function({DT_BOOL, DT_BOOL, DT_DOUBLE, DT_DOUBLE}, [](Problem& f, const Names& v) {
    return Names{NestedConds(f, v[0], v[1], v[2], v[3])};
  });
  const Name x = p.Varying(Values({3}));
  const Name w = p.Varying(Values({3}, 2));
  Names ys;
  for (const int truths : {0, 1, 2, 3})
    ys.push_back(p.Op(f.name, {p.Fixed(Tensor(truths % 2 == 1)), p.Fixed(Tensor(truths >= 2)), x, w}));
  return ys;
}

Names SymbolicGradients(Problem& p) {
  const Names inputs = {p.Varying(Values({3})), p.Varying(Values({3}, 2)), p.Varying(Values({3}, 3))};
  const FunctionAttr mul = {"Mul", std::make_shared<Attrs>(Attrs{{"T", DT_DOUBLE}})};
  Names ys = p.Outputs(p.Op("SymbolicGradient", {inputs}, {{"f", p.Function(kTwo, MixBody)}, {"Tout", kTwo}}));
  ys.push_back(p.Op("SymbolicGradient", {inputs}, {{"f", mul}, {"Tout", kTwo}}));
  return ys;
}

Names Frames(Problem& p) {
  const Name w = p.Varying(Values({3}, 3));
  const Names inputs = {p.Varying(Values({3})), p.Varying(Values({3}, 2)), w};
  Names ys;
  for (const int iterations : {0, 1, 4}) {
    // Only the first variable is used afterwards, and the last never changes.
    ys.push_back(Repeat(p, p.Int(0), p.Fixed(Tensor(iterations)), inputs, [&](const Names& v) {
      return Names{Add(p, Mix(p, v[2], v[3]), v[1]), Mix(p, v[1], p.Invariant(w)), v[3]};
    })[0]);
  }
  return ys;
}

Names GrowingFrame(Problem& p) {
  const Name axis = p.Int(0);
  return Repeat(p, axis, p.Int(3), {p.Varying(Values({2}))}, [&](const Names& v) {
    return Names{p.Op("ConcatV2", {Names{v[1], Mix(p, v[1], v[1])}, p.Invariant(axis)})};
  });
}

// The inner loop has as many iterations as the outer has had, and runs only on every other one.
Names NestedFrames(Problem& p) {
  const Name w = p.Varying(Values({3}, 2));
  const Name two = p.Int(2);
  return Repeat(p, p.Int(0), p.Int(5), {p.Varying(Values({3}))}, [&](const Names& v) {
    const Name inner_w = p.Invariant(w);
    const Name even = IsEven(p, v[0], p.Invariant(two));
    const auto looped = [&](const Name& x) {
      const Name zero = p.Op("ZerosLike", {OutputOf(p.Op("Switch", {v[0], even}), 1)});
      return Repeat(p, zero, v[0], {x},
                    [&](const Names& u) { return Names{Add(p, u[1], Mix(p, u[1], p.Invariant(inner_w)))}; })[0];
    };
    return Names{Cond(p, even, v[1], looped, [&](const Name& x) { return Mix(p, inner_w, x); })};
  });
}

Names Whiles(Problem& p) {
  const Names inputs = {p.Varying(Values({3})), p.Varying(Values({3}, 2))};
  Names ys;
  for (const int iterations : {0, 3}) {
    ys.push_back(While(p, iterations, inputs, kTwo,
                       [](Problem& f, const Names& v) { return Names{Add(f, v[1], Mix(f, v[1], v[2])), v[2]}; })[0]);
    ys.push_back(While(p, iterations, inputs, kTwo,
                       [](Problem& f, const Names& v) { return Names{v[2], Mix(f, v[1], v[2])}; })[1]);
  }
  return ys;
}

Names NestedWhiles(Problem& p) {
  return While(p, 3, {p.Varying(Values({3})), p.Varying(Values({3}, 2))}, kTwo, [](Problem& f, const Names& v) {
    return While(f, 2, {If(f, IsEven(f, v[0], f.Int(2)), v[1], v[2]), v[2]}, kTwo, [](Problem& g, const Names& u) {
      return Names{Add(g, u[1], g.Op(g.Function(kTwo, MixBody).name, {u[1], u[2]})), u[2]};
    });
  });
}

Names MixedLoops(Problem& p) {
  return Repeat(p, p.Int(0), p.Int(2), {p.Varying(Values({3})), p.Varying(Values({3}, 2))}, [&](const Names& v) {
    const FunctionAttr looped = p.Function(kTwo, [](Problem& f, const Names& u) {
      return Repeat(f, f.Int(0), f.Int(2), u,
                    [&](const Names& t) { return Names{t[2], Add(f, t[1], Mix(f, t[1], t[2]))}; });
    });
    return p.Outputs(p.Op(looped.name, {v[1], v[2]}));
  });
}

const Attrs kOfDoubles = {{"element_dtype", DT_DOUBLE}};

// A recurrent layer as Keras writes it.
Names Recurrence(Problem& p) {
  const Name any = p.Int(-1);
  const Name steps = p.Op("TensorListFromTensor", {p.Varying(Values({4, 1, 2})), any});
  const Names inputs = {p.Varying(Values({1, 2}, 2)), p.Op("TensorListReserve", {any, p.Int(4)}, kOfDoubles), steps,
                        p.Variable(Values({2, 2}, 3))};
  const Names results =
      While(p, 4, inputs, {DT_DOUBLE, DT_VARIANT, DT_VARIANT, DT_RESOURCE}, [](Problem& f, const Names& v) {
        const Name x = f.Op("TensorListGetItem", {v[3], v[0], f.Int(-1)}, kOfDoubles);
        const Name state = f.Op("Tanh", {Add(f, x, f.Op("MatMul", {v[1], Read(f, v[4])}))});
        return Names{state, f.Op("TensorListSetItem", {v[2], v[0], state}), v[3], v[4]};
      });
  return {results[0], p.Op("TensorListStack", {results[1], any}, kOfDoubles)};
}

Names ProductsInFrame(Problem& p) {
  const Name x = p.Varying(Values({2, 3}));
  const Name w = p.Varying(Values({3, 3}, 2));
  Names ys;
  for (const int iterations : {0, 3}) {
    ys.push_back(Repeat(p, p.Int(0), p.Fixed(Tensor(iterations)), {x}, [&](const Names& v) {
      return Names{p.Op("Sin", {p.Op("MatMul", {v[1], p.Invariant(w)})})};
    })[0]);
  }
  return ys;
}

Names Lists(Problem& p) {
  const Name any = p.Int(-1);
  const Name shape = p.Constant(Vec<int32_t>({2}));
  const auto ints = [&](std::initializer_list<int32_t> values) { return p.Constant(Vec<int32_t>(values)); };
  const Name rows = p.Op("Sin", {p.Varying(Values({2, 2}))});
  const Name item = p.Op("Sin", {p.Varying(Values({2}, 2))});
  Name list = p.Op("TensorListScatterV2", {rows, ints({2, 0}), shape, p.Int(4)});
  list = p.Op("TensorListScatterIntoExistingList", {list, Mix(p, rows, rows), ints({1, 2})});
  list = p.Op("TensorListResize", {p.Op("TensorListPushBack", {list, item}), p.Int(5)});
  const Names popped = p.Outputs(p.Op("TensorListPopBack", {list, shape}, kOfDoubles));
  const Name pieces = p.Op("TensorListSplit", {rows, ints({-1, 2}), p.Constant(Vec<int64_t>({1, 0, 1}))});
  return {popped[1], p.Op("TensorListGather", {popped[0], ints({2, 0}), shape}, kOfDoubles),
          p.Op("TensorListStack", {popped[0], shape}, kOfDoubles),
          p.Op("TensorListConcatV2", {pieces, any, p.Constant(Vec<int64_t>({}))}, kOfDoubles),
          p.Op("TensorListConcat", {p.Op("TensorListScatter", {rows, ints({1, 0}), shape})}, kOfDoubles)};
}

Names GatherOfRepeatedItems(Problem& p) {
  const Name list = p.Op("TensorListFromTensor", {p.Varying(Values({3, 2})), p.Int(-1)});
  return {p.Op("TensorListGather", {list, p.Constant(Vec<int32_t>({1, 2, 1})), p.Int(-1)}, kOfDoubles)};
}

Names Optionals(Problem& p) {
  const Name optional = p.Op("OptionalFromValue", {Names{p.Varying(Values({2})), p.Varying(Values({}, 2))}});
  return p.Outputs(p.Op("OptionalGetValue", {optional},
                        {{"output_types", kTwo}, {"output_shapes", std::vector<PartialTensorShape>(2)}}));
}

Names Maps(Problem& p) {
  const Attrs type = {{"value_dtype", DT_DOUBLE}};
  const Name a = p.Varying(Values({2}));
  const Name b = p.Varying(Values({2}, 2));
  const Name first = p.Op("TensorMapInsert", {p.Op("EmptyTensorMap", {}), p.Int(1), a});
  const Name both = p.Op("TensorMapInsert", {first, p.Int(2), b});
  const Name replaced = p.Op("TensorMapInsert", {both, p.Int(1), Mix(p, a, b)});
  return {p.Op("TensorMapLookup", {both, p.Int(1)}, type), p.Op("TensorMapLookup", {replaced, p.Int(1)}, type),
          p.Op("TensorMapLookup", {p.Op("TensorMapErase", {replaced, p.Int(1)}, type), p.Int(2)}, type)};
}

Names RaggedVariants(Problem& p) {
  const Name values = p.Varying(Values({4, 2}));
  Names ys;
  for (const bool batched : {false, true}) {
    const Name encoded = p.Op("RaggedTensorToVariant", {Names{p.Constant(Vec<int64_t>({0, 1, 1, 4}))}, values},
                              {{"batched_input", batched}});
    ys.push_back(
        OutputOf(p.Op("RaggedTensorFromVariant", {encoded},
                      {{"input_ragged_rank", batched ? 0 : 1}, {"output_ragged_rank", 1}, {"Tvalues", DT_DOUBLE}}),
                 1));
  }
  return ys;
}

const Attrs kDoubles = {{"dtype", DT_DOUBLE}};

Names NewArray(Problem& p, int size) { return p.Outputs(p.Op("TensorArrayV3", {p.Int(size)}, kDoubles)); }

// A recurrent layer as the first generation writes it.
Names ArraysInFrame(Problem& p) {
  const Name order = p.Constant(Vec<int32_t>({0, 1, 2}));
  const Names in = NewArray(p, 3);
  const Names out = NewArray(p, 3);
  const Name filled = p.Op("TensorArrayScatterV3", {in[0], order, p.Varying(Values({3, 2})), in[1]});
  const Name w = p.Variable(Values({2}, 3), false);
  const Names results = Repeat(p, p.Int(0), p.Int(3), {p.Varying(Values({2}, 2)), out[1]}, [&](const Names& v) {
    const Name x = p.Op("TensorArrayReadV3", {p.Invariant(in[0]), v[0], p.Invariant(filled)}, kDoubles);
    const Name state = Add(p, x, Mix(p, v[1], p.Invariant(w)));
    return Names{state, p.Op("TensorArrayWriteV3", {p.Invariant(out[0]), v[0], state, v[2]})};
  });
  return {results[0], p.Op("TensorArrayGatherV3", {out[0], order, results[1]}, kDoubles)};
}

Names SplitArray(Problem& p) {
  const Names array = NewArray(p, 2);
  const Name flow = p.Op("TensorArraySplitV3", {array[0], p.Op("Sin", {p.Varying(Values({3, 2}))}),
                                                p.Constant(Vec<int64_t>({1, 2})), array[1]});
  return {p.Op("TensorArrayConcatV3", {array[0], flow}, kDoubles)};
}

// Their ops take a reference or a name instead of a resource, and give no first flow.
Names OlderArrays(Problem& p) {
  p.AllowRemoved("TensorArray");
  const Name rows = p.Op("Sin", {p.Varying(Values({2, 2}))});
  const Name order = p.Constant(Vec<int32_t>({2, 0}));
  const Name start = p.Constant(Tensor(0.0F));
  Names ys;
  for (const std::string version : {"", "V2"}) {
    const auto add = [&](const char* op, const std::vector<OneOrList<Name>>& inputs) {
      return p.Op(std::string("TensorArray") + op + version, inputs, kDoubles);
    };
    const Name array = add("", {p.Int(3)});
    const Name flow =
        add("Write", {array, p.Int(1), p.Varying(Values({2}, 2)), add("Scatter", {array, order, rows, start})});
    const Name pieces = add("", {p.Int(2)});
    const Name split = add("Split", {pieces, rows, p.Constant(Vec<int64_t>({1, 1})), start});
    ys.insert(ys.end(),
              {add("Read", {array, p.Int(2), flow}), add("Gather", {array, p.Constant(Vec<int32_t>({1, 0})), flow}),
               add("Concat", {pieces, split})});
  }
  return ys;
}

Names Variables(Problem& p) {
  const Name table = p.Variable(Values({4, 2}));
  const Name reference = p.Variable(Values({4, 2}, 2), false);
  const Name rows = p.Constant(Vec<int32_t>({3, 1, 3}));
  const auto gathers = [](Problem& f, const Names& v) {
    return Names{f.Op("Sin", {f.Op("ResourceGather", {v[0], v[1]}, kDoubles)})};
  };
  const auto ignores = [](Problem& f, const Names& /*v*/) { return Names{f.Real(1)}; };
  const Attrs branches = {{"then_branch", p.Function({DT_RESOURCE, DT_INT32}, gathers)},
                          {"else_branch", p.Function({DT_RESOURCE, DT_INT32}, ignores)},
                          {"Tout", kOne}};
  return {Mix(p, Read(p, table), p.Op("DebugGradientRefIdentity", {p.Op("RefIdentity", {reference})})),
          p.Op("GatherV2", {reference, rows, p.Int(0)}),
          p.Op("ResourceGatherNd", {table, p.Constant(Make<int32_t>({2, 2}, {3, 0, 1, 1}))}, kDoubles),
          p.Op("ResourceGather", {table, p.Constant(Make<int32_t>({4, 1}, {1, 0, 0, 1}))},
               {{"dtype", DT_DOUBLE}, {"batch_dims", 1}}),
          p.Op("ResourceGather", {table, rows}, kDoubles),
          p.Op("If", {p.Fixed(Tensor(true)), Names{table, rows}}, branches),
          p.Op("If", {p.Fixed(Tensor(false)), Names{table, rows}}, branches)};
}

}  // namespace

std::vector<GraphCase> GraphCases() {
  return {{"Switches", Switches},
          {"IndexedSwitches", IndexedSwitches},
          {"MergeWithDefault", MergeWithDefault},
          {"Ifs", Ifs},
          {"Cases", Cases},
          {"Calls", Calls},
          {"CondsInCall", CondsInCall},
          {"SymbolicGradients", SymbolicGradients},
          {"Frames", Frames},
          {"GrowingFrame", GrowingFrame},
          {"NestedFrames", NestedFrames},
          {"Whiles", Whiles},
          {"NestedWhiles", NestedWhiles},
          {"MixedLoops", MixedLoops},
          {"Recurrence", Recurrence},
          {"ProductsInFrame", ProductsInFrame},
          {"Lists", Lists},
          {"GatherOfRepeatedItems", GatherOfRepeatedItems},
          {"Optionals", Optionals},
          {"Maps", Maps},
          {"RaggedVariants", RaggedVariants, false},
          {"ArraysInFrame", ArraysInFrame},
          {"SplitArray", SplitArray},
          {"OlderArrays", OlderArrays},
          {"Variables", Variables}};
}

}  // namespace runnel::test
