#include "choices.h"

#include <limits>
#include <random>

#include "base/tensor_util.h"

namespace runnel::fuzz {

std::string Choices::RandomBytes(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

size_t Choices::Below(size_t count) {
  size_t value = 0;
  for (size_t reach = 1; reach < count && !bytes_.empty(); reach *= 256) {
    value = value * 256 + static_cast<unsigned char>(bytes_.front());
    bytes_.remove_prefix(1);
  }
  return count > 0 ? value % count : 0;
}

int64_t Choices::Int() {
  using Int32 = std::numeric_limits<int32_t>;
  using Int64 = std::numeric_limits<int64_t>;
  constexpr int64_t kOrdinary[] = {1, 0, 2, 1, 0, 3, -1, 1, 2, 4, 0, 1, 2, 5, -2, 17};
  constexpr int64_t kExtreme[] = {Int32::max(), Int32::min(), Int64::max(),     Int64::min(),     255,
                                  -100,         65536,        int64_t{1} << 30, int64_t{1} << 32, int64_t{1} << 62};
  return OneIn(16) ? Pick(kExtreme) : Pick(kOrdinary);
}

double Choices::Real() {
  using Limits = std::numeric_limits<double>;
  constexpr double kOrdinary[] = {1, 0, 0.5, -1, 0.1, 2, 0.9, -0.3};
  constexpr double kExtreme[] = {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(), 3e38, -1e19, 1e-30, 5e9};
  return OneIn(16) ? Pick(kExtreme) : Pick(kOrdinary);
}

std::string Choices::Text() {
  constexpr const char* kWords[] = {"",           "a",        "1",         "-2.5", "a b,c", "UTF-8",
                                    "{}",         "(a*)\\1",  "ij,jk->ik", ",",    "NCHW",  "SAME",
                                    "...a->a...", "\xe2\x82", "\xc3\xa9",  "a-b",  "2 0,1"};
  if (!OneIn(8)) return Pick(kWords);
  std::string text(Below(32), '\0');
  for (char& letter : text) letter = static_cast<char>(Below(256));
  return text;
}

DataType Choices::Type() {
  constexpr DataType kCommon[] = {DT_FLOAT, DT_INT32, DT_INT64, DT_STRING};
  return OneIn(4) ? static_cast<DataType>(1 + Below(DT_UINT4)) : Pick(kCommon);
}

TensorShape Choices::SmallShape() {
  constexpr int kRanks[] = {0, 1, 2, 1, 4, 3, 2, 0, 1, 4, 5, 7};
  constexpr int64_t kSizes[] = {2, 1, 3, 2, 1, 4, 0, 17};
  constexpr int64_t kMostElements = 2048;
  TensorShape shape;
  for (int rank = Pick(kRanks); rank > 0; --rank) shape.AddDim(shape.num_elements() < kMostElements ? Pick(kSizes) : 1);
  // An empty tensor may have any other dimensions.
  if (shape.num_elements() == 0 && shape[0] != 0 && OneIn(4)) shape.set_dim(0, int64_t{1} << 40);
  return shape;
}

PartialTensorShape Choices::PartialShape() {
  if (OneIn(4)) return {};
  PartialTensorShape shape = SmallShape();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (OneIn(8)) shape.set_dim(axis, -1);
  }
  return shape;
}

Tensor Choices::Values(DataType type, const TensorShape& shape) {
  const bool real = DataTypeIsFloating(type) || DataTypeIsComplex(type);
  Tensor values(type == DT_STRING ? DT_STRING : real ? DT_DOUBLE : DT_INT64, shape);
  // A short pattern repeats, which leaves bytes for the other choices.
  const int64_t period = 1 + static_cast<int64_t>(Below(8));
  for (int64_t i = 0; i < values.NumElements(); ++i) {
    if (i >= period) {
      CopyElements(values, i, values, i - period, 1);
    } else if (type == DT_STRING) {
      values.base<tstring>()[i] = Text();
    } else if (real) {
      values.base<double>()[i] = Real();
    } else {
      values.base<int64_t>()[i] = Int();
    }
  }
  return CastTo(values, type);
}

}  // namespace runnel::fuzz
