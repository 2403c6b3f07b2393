#pragma once

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/error.hpp>

#include "server/base/text.h"
#include "server/net/http_server.h"

namespace runnel::server {

// Reads one request, a piece at a time, and keeps only the headers that the server uses.
class HttpParser final : public boost::beast::http::basic_parser<true> {
 public:
  using Text = boost::beast::string_view;
  using Error = boost::beast::error_code;

  explicit HttpParser(int64_t most_body_bytes) {
    body_limit(most_body_bytes);
    header_limit(kMostHeaderBytes);
    eager(true);
  }

  HttpRequest request;
  bool is_old_version = false;   // HTTP/1.0
  bool awaits_continue = false;  // The client sends its body only once it is told to.
  int64_t header_bytes = 0;

 private:
  // Enough for the JSON reader to look past the end without moving the body.
  static constexpr size_t kSpareBytes = 128;
  // Beyond this, memory is taken only as the bytes come.
  static constexpr uint64_t kMostReserved = 16 << 20;

  void on_request_impl(boost::beast::http::verb /*verb*/, Text method, Text target, int version,
                       Error& /*error*/) override {
    request.method.assign(method.data(), method.size());
    request.target.assign(target.data(), target.size());
    is_old_version = version < 11;
  }

  // Only recent releases of Boost have this to override. The others give trailers to on_field_impl.
  // NOLINTNEXTLINE(readability-identifier-naming)
  void on_trailer_field_impl(boost::beast::http::field /*field*/, Text name, Text value, Error& error) {
    header_bytes += static_cast<int64_t>(name.size() + value.size() + 4);
    if (header_bytes > kMostHeaderBytes) error = boost::beast::http::error::header_limit;
  }

  void on_field_impl(boost::beast::http::field field, Text name, Text value, Error& error) override {
    using boost::beast::iequals;
    using Field = boost::beast::http::field;
    on_trailer_field_impl(field, name, value, error);  // Any field counts as much.
    if (is_header_done()) return;
    if (field == Field::content_encoding) request.content_encoding = Lowercase({value.data(), value.size()});
    if (field == Field::origin) request.origin.assign(value.data(), value.size());
    if (field == Field::expect) awaits_continue = iequals(value, "100-continue");
    // To read such a body as empty would take its bytes for the next request.
    if (field == Field::transfer_encoding && !iequals(value, "chunked")) {
      error = boost::beast::http::error::bad_transfer_encoding;
    }
    if (iequals(name, "Inference-Header-Content-Length"))
      request.inference_header_length.assign(value.data(), value.size());
  }

  void on_body_init_impl(const boost::optional<uint64_t>& length, Error& /*error*/) override {
    request.body.reserve(std::min(length.value_or(0), kMostReserved) + kSpareBytes);
  }

  size_t on_body_impl(Text bytes, Error& /*error*/) override {
    request.body.append(bytes.data(), bytes.size());
    return bytes.size();
  }

  size_t on_chunk_body_impl(uint64_t /*left*/, Text bytes, Error& error) override { return on_body_impl(bytes, error); }

  void on_response_impl(int /*code*/, Text /*reason*/, int /*version*/, Error& /*error*/) override {}
  void on_header_impl(Error& /*error*/) override {}
  void on_chunk_header_impl(uint64_t /*size*/, Text /*extensions*/, Error& /*error*/) override {}
  void on_finish_impl(Error& /*error*/) override {}
};

}  // namespace runnel::server
