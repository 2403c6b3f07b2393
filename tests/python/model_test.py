"""Loading, signatures, and graphs without them."""

import contextlib
import pickle

import numpy as np
from support import DEMO, OBJECTS, PackageTest, node, placeholder

import runnel
from runnel import errors
from runnel._batches import RowScorer

REAL = "type: DT_FLOAT"
AXIS = node("axis", "Const", dtype="type: DT_INT32", value="tensor { dtype: DT_INT32 int_val: 0 }")
NEGATE = placeholder("x", "FLOAT", -1, -1) + node("y", "Neg", "x", T=REAL)


class Loading(PackageTest):
    def test_failures_are_exceptions_by_status_code(self):
        for kind in (errors.NotFoundError, OSError):
            self.assertRaisesRegex(kind, "nothing", runnel.load, self.folder / "nothing")
        self.assertRaisesRegex(errors.OpError, "it has serve", runnel.load, OBJECTS, tags="train")
        self.assertRaisesRegex(errors.InvalidArgumentError, "int3", runnel.load, OBJECTS, precision="int3")
        self.assertRaises(errors.InvalidArgumentError, runnel.load, OBJECTS, threads=-1)
        self.assertRaisesRegex(errors.NotFoundError, "'z'", self.graph(NEGATE).run, {}, "z")
        self.assertRaisesRegex(errors.InvalidArgumentError, "'x'", self.graph(NEGATE).run, {}, "y")

    def test_threads_and_precision(self):
        def scores(**options):
            signature = runnel.load(DEMO, **options).signatures.default
            image = np.random.default_rng(1).uniform(0, 255, (2, *signature.inputs[0].shape[1:]))
            return next(iter(signature(image).values()))

        self.same(scores(threads=1), scores(threads=2, precision="full"))
        np.testing.assert_allclose(scores(precision="int8"), scores(), atol=0.1)

    def test_pickles_by_its_path(self):
        with contextlib.chdir(OBJECTS.parent):
            model = runnel.load("objects", threads=1)
        self.assertLess(len(pickle.dumps(model)), 1000)
        self.same(pickle.loads(pickle.dumps(model)).serve([[0, 0]]), [[10.25, 20.5]])
        signature = pickle.loads(pickle.dumps(model.signatures["serving_default"]))
        self.same(signature(x=[[0, 0]])["output_0"], [[10.25, 20.5]])


class Signatures(PackageTest):
    def setUp(self):
        super().setUp()
        self.signatures = runnel.load(OBJECTS).signatures

    def test_inputs_go_by_name_in_any_order(self):
        mixed = self.signatures["mixed"]
        for result in (mixed(word=["a"], ids=[[1, 2]], weight=[3]), mixed(weight=[3], ids=[[1, 2]], word=["a"])):
            self.assertEqual(list(result), ["grid", "shout", "sum"])
            self.same(result["grid"], [[[3, 6], [6, 12]]], "f4")
            self.same(result["shout"], [b"a!"], object)
        self.assertRaisesRegex(TypeError, "'weight' is missing", mixed, word=["a"], ids=[[1, 2]])
        self.assertRaisesRegex(TypeError, "no input 'wrod'", mixed, wrod=["a"])
        self.assertRaisesRegex(TypeError, "by its name", mixed, ["a"], [[1, 2]], [3])
        self.assertRaisesRegex(KeyError, "mixed", self.signatures.__getitem__, "mixd")

    def test_descriptions(self):
        mixed = self.signatures["mixed"]
        ids = mixed.structured_input_signature[1]["ids"]
        self.assertEqual((ids.shape.as_list(), ids.dtype), ([None, 2], np.int64))
        self.assertEqual([spec.name for spec in mixed.inputs], ["ids:0", "weight:0", "word:0"])
        self.assertEqual((mixed.output_shapes["grid"], mixed.output_dtypes["grid"]), ((None, 2, 2), np.float32))

    def test_sparse_and_ragged_outputs_are_whole(self):
        result = self.signatures["split"](["a b", "c"])
        self.assertEqual(sorted(result), ["output_0", "output_1"])
        self.assertEqual(result["output_0"].to_list(), [[b"a", b"b"], [b"c"]])
        self.same(result["output_1"].dense_shape, [2, 2])


class Graphs(PackageTest):
    def test_results_have_the_form_of_the_fetches(self):
        model = self.graph(NEGATE)
        result = model.run({"x:0": [[1]]}, {"one": "y", "two": ("x", ["y:0"])})
        self.assertEqual(result, {"one": -1, "two": (1, [-1])})
        self.same(model.prune("x:0", "y:0")([[2]]), [[-2]])
        self.assertEqual(list(model.signatures), [])
        self.same(model.signatures.default([[3]])["y"], [[-3]])

    def test_targets_and_initialisers(self):
        model = self.graph(
            node("v", "VariableV2", dtype=REAL, shape="shape {}")
            + node("one", "Const", dtype=REAL, value="tensor { dtype: DT_FLOAT float_val: 1 }")
            + node("init", "Assign", "v", "one", T=REAL)
            + node("step", "AssignAdd", "v", "one", T=REAL),
            init="init",
        )
        before = model.run({}, "v")
        model.run({}, targets="step")
        self.assertEqual((before, model.run(None, "v")), (1, 2))


class Columns(PackageTest):
    """What Spark's workers do with a batch."""

    def test_flat_columns_out(self):
        scorer = RowScorer(runnel.load(OBJECTS).signatures["mixed"], ["grid", "shout"])
        ids = np.fromiter([np.array([1, 2]), np.array([3, 0])], object)
        result = scorer([ids, np.array([1.0, 2.0]), np.array(["a", "é"], object)])
        self.same(result["grid"], [[1, 2, 2, 4], [18, 0, 0, 0]])
        self.same(result["shout"], ["a!", "é!"])

    def test_rows_of_several_lengths_keep_their_order(self):
        rows = [[1.0], [2.0, 3.0], [4.0]]
        result = RowScorer(self.graph(NEGATE).signatures.default, None)([np.fromiter(map(np.array, rows), object)])
        self.assertEqual([row["y"].tolist() for row in result], [[-1], [-2, -3], [-4]])

    def test_rows_that_depend_on_each_other_run_alone(self):
        scaled = node("top", "Max", "x", "axis", T=REAL) + node("y", "RealDiv", "x", "top", T=REAL)
        signature = self.graph(placeholder("x", "FLOAT", -1, 1) + AXIS + scaled).signatures.default
        for batches in ([[254, 255, 253]], [[255, 255, 255]], [[np.nan] * 3, [255, 254, 255]]):
            scorer = RowScorer(signature, None)
            with self.assertWarnsRegex(UserWarning, "one at a time"):
                results = [scorer([np.array(batch, float)]) for batch in batches]
            self.assertEqual([row["y"].tolist() for row in results[-1]], [[1]] * 3)
        self.same(RowScorer(signature, None, watches=False)([np.array([1.0, 2.0])])["y"], [[0.5], [1]])

    def test_rows_that_depend_on_each_other_in_small_values(self):
        scaled = node("top", "Max", "x", "axis", T=REAL) + node("share", "RealDiv", "x", "top", T=REAL)
        for units in ([2**20, 1], [2**-20, 2**-20]):
            value = f"tensor {{ dtype: DT_FLOAT tensor_shape {{ dim {{ size: 2 }} }} float_val: {units} }}"
            weighted = node("units", "Const", dtype=REAL, value=value) + node("y", "Mul", "share", "units", T=REAL)
            signature = self.graph(placeholder("x", "FLOAT", -1, 2) + AXIS + scaled + weighted).signatures.default
            with self.assertWarnsRegex(UserWarning, "one at a time"):
                rows = RowScorer(signature, None)([np.array([[1, 1], [1, 2], [1, 4]])])
            self.assertEqual([row["y"].tolist() for row in rows], [units] * 3)

    def test_the_watch_leaves_no_trace(self):
        model = runnel.load(OBJECTS.with_name("tally"))
        RowScorer(model.signatures["add"], None)([np.array([1, 2, 4])])
        self.assertEqual(model.total.numpy(), 7)
        # Half of this code spells no UTF-8.
        self.same(RowScorer(model.signatures["spell"], None)([np.array([[400], [400]])])["output_0"], ["a", "a"])
        # Half of these would never reach 100.
        model = runnel.load(OBJECTS.with_name("kinds"))
        self.same(RowScorer(model.signatures.default, None)([np.array([2.0, 2.0])])["output_0"], [256, 256])
