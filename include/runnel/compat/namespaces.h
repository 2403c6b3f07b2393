#ifndef RUNNEL_COMPAT_NAMESPACES_H_
#define RUNNEL_COMPAT_NAMESPACES_H_

// How Runnel's names come to be TensorFlow's. Nothing is defined in `tensorflow` itself, so no symbol clashes with the
// real library's. Its inner namespaces are true ones, which a program may reopen. What they show is defined in
// runnel::compat, since a runnel::ops of its own would be ambiguous after `using namespace tensorflow`.

#define RUNNEL_SHARE_NAMESPACE(name)      \
  namespace runnel::compat::name {}       \
  namespace tensorflow::name {            \
  using namespace ::runnel::compat::name; \
  }

RUNNEL_SHARE_NAMESPACE(ops)

namespace runnel {
namespace ops = ::tensorflow::ops;
}  // namespace runnel

namespace tensorflow {
using namespace ::runnel;
}  // namespace tensorflow

#endif  // RUNNEL_COMPAT_NAMESPACES_H_
