#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "formats/files.h"

namespace runnel {
namespace {

StatusCode CodeOfErrno(int error) {
  switch (error) {
    case 0:
      return StatusCode::kOk;
    case EINVAL:
    case ENAMETOOLONG:
    case E2BIG:
    case EDOM:
    case EFAULT:
    case EILSEQ:
    case ESPIPE:
      return StatusCode::kInvalidArgument;
    case ETIMEDOUT:
      return StatusCode::kDeadlineExceeded;
    case ENOENT:
    case ENODEV:
    case ENXIO:
    case ESRCH:
      return StatusCode::kNotFound;
    case EEXIST:
      return StatusCode::kAlreadyExists;
    case EPERM:
    case EACCES:
    case EROFS:
      return StatusCode::kPermissionDenied;
    case ENOTEMPTY:
    case EISDIR:
    case ENOTDIR:
    case EBADF:
    case EBUSY:
    case EPIPE:
    case ETXTBSY:
      return StatusCode::kFailedPrecondition;
    case ENOSPC:
    case EDQUOT:
    case EMFILE:
    case EMLINK:
    case ENFILE:
    case ENOMEM:
    case ENOBUFS:
      return StatusCode::kResourceExhausted;
    case EFBIG:
    case EOVERFLOW:
    case ERANGE:
      return StatusCode::kOutOfRange;
    case ENOSYS:
    case ENOTSUP:
    case EXDEV:
      return StatusCode::kUnimplemented;
    case EAGAIN:
    case EINTR:
    case ENOLCK:
      return StatusCode::kUnavailable;
    case EDEADLK:
    case ESTALE:
      return StatusCode::kAborted;
    case ECANCELED:
      return StatusCode::kCancelled;
    default:
      return StatusCode::kUnknown;
  }
}

}  // namespace

Status IoStatus(int error, std::string_view context) {
  return {CodeOfErrno(error), Format("{}: {}", context, std::generic_category().message(error))};
}

}  // namespace runnel
