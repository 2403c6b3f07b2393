// From the JSON form of Example messages to the binary one.

#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/type_resolver.h>
#include <google/protobuf/util/type_resolver_util.h>

#include "ops/op.h"
#include "ops/strings/text.h"
#include "runnel/proto/example.pb.h"

namespace runnel {
namespace {

namespace util = google::protobuf::util;

void DecodeJsonExample(KernelContext& k) {
  const std::string prefix = "type.googleapis.com";
  const google::protobuf::Descriptor& example = *Example::descriptor();
  const std::unique_ptr<util::TypeResolver> resolver(
      util::NewTypeResolverForDescriptorPool(prefix, example.file()->pool()));
  const std::string type_url = Format("{}/{}", prefix, example.full_name());
  tstring* out = k.output(0).base<tstring>();
  for (const tstring& json : k.input(0).values<tstring>()) {
    std::string binary;
    const auto status = util::JsonToBinaryString(resolver.get(), type_url, {json.data(), json.size()}, &binary);
    if (!status.ok()) Reject("'{}' is not an Example in JSON: {}", Excerpt(json), std::string(status.message()));
    *out++ = binary;
  }
}

const OpRecord kOps[] = {{.name = "DecodeJSONExample", .shape = UnchangedShape, .run = DecodeJsonExample}};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
