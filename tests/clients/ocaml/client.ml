(* Binds the C API's graph construction with ctypes, builds a graph with every setter, and runs it. *)

open Ctypes
open Foreign

let handle = ptr void

type output

let output : output structure typ = structure "TF_Output"
let output_oper = field output "oper" handle
let output_index = field output "index" int
let () = seal output
let new_status = foreign "TF_NewStatus" (void @-> returning handle)
let get_code = foreign "TF_GetCode" (handle @-> returning int)
let message = foreign "TF_Message" (handle @-> returning string)
let new_graph = foreign "TF_NewGraph" (void @-> returning handle)
let new_operation = foreign "TF_NewOperation" (handle @-> string @-> string @-> returning handle)
let finish_operation = foreign "TF_FinishOperation" (handle @-> handle @-> returning handle)
let add_input = foreign "TF_AddInput" (handle @-> output @-> returning void)
let add_input_list = foreign "TF_AddInputList" (handle @-> ptr output @-> int @-> returning void)
let add_control_input = foreign "TF_AddControlInput" (handle @-> handle @-> returning void)
let setter kind rest = foreign ("TF_SetAttr" ^ kind) (handle @-> string @-> rest)
let one kind typ = setter kind (typ @-> returning void)
let many kind typ = setter kind (ptr typ @-> int @-> returning void)
let set_string = setter "String" (string @-> size_t @-> returning void)
let set_string_list = setter "StringList" (ptr (ptr char) @-> ptr size_t @-> int @-> returning void)
let set_int = one "Int" int64_t
let set_int_list = many "IntList" int64_t
let set_float = one "Float" float
let set_float_list = many "FloatList" float
let set_bool = one "Bool" bool
let set_bool_list = many "BoolList" bool
let set_type = one "Type" int
let set_type_list = many "TypeList" int
let set_shape = many "Shape" int64_t
let set_shape_list = setter "ShapeList" (ptr (ptr int64_t) @-> ptr int @-> int @-> returning void)
let set_tensor = setter "Tensor" (handle @-> handle @-> returning void)
let set_tensor_list = setter "TensorList" (ptr handle @-> int @-> handle @-> returning void)
let allocate_tensor = foreign "TF_AllocateTensor" (int @-> ptr int64_t @-> int @-> size_t @-> returning handle)
let tensor_data = foreign "TF_TensorData" (handle @-> returning (ptr float))
let element_count = foreign "TF_TensorElementCount" (handle @-> returning int64_t)
let new_options = foreign "TF_NewSessionOptions" (void @-> returning handle)
let new_session = foreign "TF_NewSession" (handle @-> handle @-> handle @-> returning handle)

let session_run =
  foreign "TF_SessionRun"
    (handle @-> handle @-> ptr output @-> ptr handle @-> int @-> ptr output @-> ptr handle @-> int @-> handle @-> int
   @-> handle @-> handle @-> returning void)

type metadata

let metadata : metadata structure typ = structure "TF_AttrMetadata"
let is_list = field metadata "is_list" bool
let list_size = field metadata "list_size" int64_t
let _ = field metadata "type" int
let _ = field metadata "total_size" int64_t
let () = seal metadata
let attr_metadata = foreign "TF_OperationGetAttrMetadata" (handle @-> string @-> handle @-> returning metadata)
let tf_float = 1
let status = new_status ()
let graph = new_graph ()
let check () = if get_code status <> 0 then failwith (message status)
let array typ items = CArray.(start (of_list typ items))

let vector values =
  let count = List.length values in
  let tensor = allocate_tensor tf_float (array int64_t [ Int64.of_int count ]) 1 (Unsigned.Size_t.of_int (4 * count)) in
  List.iteri (fun i value -> tensor_data tensor +@ i <-@ value) values;
  tensor

let op kind name inputs describe =
  let description = new_operation graph kind name in
  List.iter (add_input description) inputs;
  describe description;
  let result = make output in
  setf result output_oper (finish_operation description status);
  setf result output_index 0;
  check ();
  result

let x =
  op "Placeholder" "x" [] (fun d ->
      set_type d "dtype" tf_float;
      set_shape d "shape" (array int64_t [ 2L ]) 1)

let offsets =
  op "Const" "offsets" [] (fun d ->
      set_type d "dtype" tf_float;
      set_tensor d "value" (vector [ 1.; -8. ]) status;
      check ())

(* Names that start with an underscore are free for any use. *)
let notes =
  let word = CArray.of_string "word" and dims = array int64_t [ 2L; 3L ] in
  let notes =
    op "NoOp" "notes" [] (fun d ->
        set_string_list d "_strings" (array (ptr char) [ CArray.start word ]) (array size_t [ Unsigned.Size_t.of_int 4 ]) 1;
        set_float_list d "_floats" (array float [ 0.5; 1.5 ]) 2;
        set_bool_list d "_bools" (array bool [ true; false; true ]) 3;
        set_type_list d "_types" (array int [ tf_float; tf_float ]) 2;
        set_shape_list d "_shapes" (array (ptr int64_t) [ dims ]) (array int [ 2 ]) 1;
        set_tensor_list d "_tensors" (array handle [ vector [ 1. ]; vector [ 2. ] ]) 2 status;
        check ())
  in
  ignore (Sys.opaque_identity (word, dims));
  getf notes output_oper

let y =
  let sum =
    op "AddN" "sum" [] (fun d ->
        add_input_list d (array output [ x; x; offsets ]) 3;
        add_control_input d notes)
  in
  let checked = op "CheckNumerics" "checked" [ sum ] (fun d -> set_string d "message" "sum" (Unsigned.Size_t.of_int 3)) in
  let leaky = op "LeakyRelu" "leaky" [ checked ] (fun d -> set_float d "alpha" 0.25) in
  let column =
    op "Pack" "column" [] (fun d ->
        add_input_list d (array output [ leaky ]) 1;
        set_int d "axis" 1L)
  in
  let square = op "MatMul" "square" [ column; column ] (fun d -> set_bool d "transpose_a" true) in
  op "Squeeze" "y" [ square ] (fun d -> set_int_list d "squeeze_dims" (array int64_t [ 0L; 1L ]) 2)

let () =
  List.iter
    (fun (name, size) ->
      let found = attr_metadata notes name status in
      check ();
      assert (getf found is_list && getf found list_size = size))
    [ ("_strings", 1L); ("_floats", 2L); ("_bools", 3L); ("_types", 2L); ("_shapes", 1L); ("_tensors", 2L) ];
  let session = new_session graph (new_options ()) status in
  check ();
  let result = allocate handle null in
  session_run session null (addr x) (allocate handle (vector [ 1.; 2. ])) 1 (addr y) result 1 null 0 null status;
  check ();
  (* The sum is [3, -4], which the rectifier makes [3, -1]. *)
  assert (element_count !@result = 1L && !@(tensor_data !@result) = 10.);
  print_endline "ocaml: a graph built with all 14 setters runs"
