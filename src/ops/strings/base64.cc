// Base64 with the web-safe alphabet. Padding is optional, and nothing else is skipped.

#include "runnel/base64.h"

#include <string>

#include "ops/op.h"
#include "ops/strings/text.h"

namespace runnel {
namespace {

void EncodeBase64(KernelContext& k) {
  const bool pad = k.attrs().Bool("pad");
  tstring* out = k.output(0).base<tstring>();
  for (const tstring& bytes : k.input(0).values<tstring>())
    *out++ = ToBase64(bytes.view(), Base64Alphabet::kWebSafe, pad);
}

void DecodeBase64(KernelContext& k) {
  tstring* out = k.output(0).base<tstring>();
  for (const tstring& text : k.input(0).values<tstring>()) {
    const StatusOr<std::string> bytes = FromBase64(text.view(), Base64Alphabet::kWebSafe);
    if (!bytes.ok()) Fail(bytes.status().code(), "'{}': {}", Excerpt(text.view()), bytes.status().message());
    *out++ = *bytes;
  }
}

const OpRecord kOps[] = {
    {.name = "EncodeBase64", .shape = UnchangedShape, .run = EncodeBase64, .gradient = ZeroGradient},
    {.name = "DecodeBase64", .shape = UnchangedShape, .run = DecodeBase64, .gradient = ZeroGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
