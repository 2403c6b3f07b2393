"""Saved functions and the other objects of a model. make_models.py has what each of them computes."""

import numpy as np
from support import OBJECTS, PackageTest

import runnel


class Functions(PackageTest):
    def setUp(self):
        self.model = runnel.load(OBJECTS)

    def test_a_call_takes_the_trace_that_fits_best(self):
        self.same(self.model([1.0, 2.0]), [2, 4], "f4")
        self.same(self.model(np.array([1.0, 2.0])), [2, 4], "f4")
        self.same(self.model(np.array([1, 2], "i4")), [2, 4], "i4")
        self.same(self.model([1, 2]), [2, 4], "f4")  # As in TensorFlow, numbers take the first that can.
        self.same(self.model([1.0], True), [0])
        self.same(self.model(training=False, x=[1.0]), [2])
        self.assertEqual(self.model("ab").numpy(), b"abab")

    def test_an_array_takes_the_trace_of_its_own_type(self):
        type_of = runnel.load(OBJECTS.with_name("kinds")).type_of
        for dtype in map(np.dtype, ("<f4", ">f4", "<i4", ">i4", ">f8")):
            self.assertEqual(type_of(np.ones(2, dtype)).numpy().decode(), dtype.name)

    def test_arguments_that_no_trace_takes(self):
        for kind in (TypeError, ValueError):
            self.assertRaisesRegex(kind, r"float32\[\?\].*shape \[1, 1\]", self.model, [[1.0]])
        self.assertRaisesRegex(TypeError, "no argument 'mask'", self.model, [1.0], mask=None)
        self.assertRaisesRegex(TypeError, "'x' is missing", self.model)
        self.assertRaisesRegex(TypeError, "twice", self.model, [1.0], x=[1.0])

    def test_nested_arguments_and_results(self):
        result = self.model.nested({"a": (2, 3), "z": 1}, (4, 5))
        self.assertEqual(result["z"], [321, None])
        self.assertEqual((result["a"].second, result["a"].first), (4, 6))
        self.assertEqual(self.model.nested({"z": 1, "a": [2, 3]}, result["a"], mode="negative")["z"][0], -321)

    def test_defaults_and_variable_arguments(self):
        self.same(self.model.shifted([10, 20]), [11, 22])
        self.assertEqual(self.model.total(1, 2, minus=10), -7)
        self.same(self.model.concrete([5], [2]), [6])
        self.same(self.model.concrete(b=[2], a=[5], scale=2.0), [6])

    def test_ragged_and_sparse(self):
        ragged, sparse = self.model.split(["a b", "", "c"])
        self.assertEqual(ragged.to_list(), [[b"a", b"b"], [], [b"c"]])
        self.same(sparse.indices, [[0, 0], [0, 1], [2, 0]])
        sums, dense = self.model.row_sums([[1, 2], [], [4]], runnel.SparseTensor([[0, 1]], [7], [1, 2]))
        self.same(sums, [3, 0, 4])
        self.same(dense, [[0, 7]])

    def test_ragged_tensors_agree_with_lists(self):
        ragged = runnel.RaggedTensor(np.arange(1, 5), (np.array([0, 2, 2, 3]), np.array([0, 1, 1, 4])))
        rows = [[[1], []], [], [[2, 3, 4]]]
        self.assertEqual(([row.to_list() for row in ragged], ragged[-1].to_list()), (rows, rows[-1]))
        self.assertEqual((ragged.shape, ragged.row_lengths().tolist()), ((3, None, None), [2, 0, 1]))
        self.same(ragged.to_tensor(9), [[[1, 9, 9], [9] * 3], [[9] * 3] * 2, [[2, 3, 4], [9] * 3]])

    def test_a_saved_run_comes_before_the_models_own(self):
        self.same(runnel.load(OBJECTS.with_name("own_run")).run([1]), [-1])


class State(PackageTest):
    def setUp(self):
        self.model = runnel.load(OBJECTS)

    def test_children(self):
        self.assertEqual([layer([1])[0] for layer in self.model.layers], [2, 3])
        self.assertIs(self.model.named["pair"][1], self.model.layers[0])
        self.assertEqual(self.model.named["half"].factor.numpy(), 0.5)
        self.assertIn("layers", dir(self.model))
        self.assertFalse(hasattr(self.model, "missing"))

    def test_a_named_tuple_is_a_sequence(self):
        self.assertEqual([int(item) for item in runnel.load(OBJECTS.with_name("kinds")).pair], [2, 1])

    def test_functions_signatures_and_attributes_share_the_variables(self):
        self.same(self.model.serve([[0, 0]]), [[10.25, 20.5]])
        self.model.bias.assign([1, 2]).assign_add([1, 1])
        self.same(self.model.serve([[0, 0]]), [[2.25, 3.5]])
        self.same(self.model.signatures["serving_default"](x=[[0, 0]])["output_0"], [[2.25, 3.5]])
        self.assertIsNone(self.model.step())
        self.assertEqual((int(self.model.count), self.model.count.trainable), (6, False))
        self.assertRaisesRegex(ValueError, "shape", self.model.bias.assign, [1, 2, 3])

    def test_tables_and_assets(self):
        lines, ages = self.model.look_up(["blue", "ada"])
        self.same(lines, [2, -1])
        self.same(ages, [0, 36])
        self.assertEqual(self.model.read_words().numpy(), b"red\ngreen\nblue\n")
        self.assertEqual(self.model.words.asset_path.numpy(), bytes(OBJECTS / "assets/words.txt"))
