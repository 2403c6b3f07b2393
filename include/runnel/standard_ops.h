#ifndef RUNNEL_STANDARD_OPS_H_
#define RUNNEL_STANDARD_OPS_H_

// The classes of the usual ops. The other headers of runnel/ops/ have those of the rest.

#include "runnel/const_op.h"
#include "runnel/ops/array_ops.h"
#include "runnel/ops/candidate_sampling_ops.h"
#include "runnel/ops/control_flow_ops.h"
#include "runnel/ops/data_flow_ops.h"
#include "runnel/ops/image_ops.h"
#include "runnel/ops/io_ops.h"
#include "runnel/ops/linalg_ops.h"
#include "runnel/ops/logging_ops.h"
#include "runnel/ops/lookup_ops.h"
#include "runnel/ops/math_ops.h"
#include "runnel/ops/nn_ops.h"
#include "runnel/ops/no_op.h"
#include "runnel/ops/parsing_ops.h"
#include "runnel/ops/random_ops.h"
#include "runnel/ops/sparse_ops.h"
#include "runnel/ops/state_ops.h"
#include "runnel/ops/string_ops.h"
#include "runnel/ops/training_ops.h"
#include "runnel/ops/user_ops.h"

#endif  // RUNNEL_STANDARD_OPS_H_
