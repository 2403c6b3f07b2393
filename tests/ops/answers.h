#pragma once

// Reads tests/ops/FAMILY/answers.txt, which tools/record_answers writes. Values are in protobuf's text format.
//
//   case OP PRODUCER ULPS FLOOR                  A graph and a session of its own, with the tolerance of its floats.
//   function FUNCTION_DEF
//   input NAME TYPE [SHAPE] VALUES               A tensor that is fed, or else made a constant.
//   node NAME OP INPUTS | KEY ATTR_VALUE | ...   A NodeDef.
//   run FETCHES ^TARGETS                         One run, which the lines below belong to.
//     feed NODE INPUT                            Also feeds a node with the value of an input.
//     keep FETCH NODE                          Later runs feed a node with this result, which is not compared.
//     want FETCH TYPE [SHAPE] VALUES
//     fails CODE

#include <filesystem>
#include <string>
#include <vector>

#include "runnel/session.h"

namespace runnel::test {

// An element may be off by ulps * epsilon * max(|want|, floor). Without a floor, zeros must have the right sign.
struct Tolerance {
  double ulps = 0;
  double floor = 0;
};

struct RecordedRun {
  int line = 0;
  Session::Feeds feeds;
  Session::Names fetches;
  Session::Names targets;
  std::vector<Tensor> wanted;  // Of the first fetches.
  Session::Names kept_for;     // The nodes that get the other fetches.
  StatusCode code = StatusCode::kOk;
};

struct RecordedCase {
  std::string title;
  Tolerance tolerance;
  GraphDef graph;  // Without nodes for the inputs.
  Session::Feeds inputs;
  std::vector<RecordedRun> runs;
};

// Throws StatusError for a line that it does not understand.
std::vector<RecordedCase> ReadAnswers(const std::filesystem::path& file);

// Empty if `got` is the answer, and otherwise how it differs. Only floating and complex types have a tolerance.
std::string Difference(const Tensor& got, const Tensor& want, Tolerance tolerance);

}  // namespace runnel::test
