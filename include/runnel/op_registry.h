#ifndef RUNNEL_OP_REGISTRY_H_
#define RUNNEL_OP_REGISTRY_H_

#include <string>
#include <string_view>
#include <vector>

#include "runnel/proto/op_def.pb.h"
#include "runnel/status.h"

namespace runnel {

struct OpRegistrationData {
  const OpDef& op_def;
  bool is_function_op;
};

// Finds the signatures of ops. Safe from many threads.
class RUNNEL_API OpRegistryInterface {
 public:
  virtual ~OpRegistryInterface();
  // Null if there is none. The signature lives as long as the registry.
  virtual const OpDef* FindOpDef(std::string_view name) const = 0;
  // NOT_FOUND if there is none.
  virtual Status LookUpOpDef(std::string_view name, const OpDef** op_def) const;
  // The same two, as TensorFlow has them.
  const OpRegistrationData* LookUp(std::string_view name) const;
  Status LookUp(std::string_view name, const OpRegistrationData** data) const;
};

// Every op of TensorFlow 2.19, whether or not Runnel can run it, and those that the program adds.
class RUNNEL_API OpRegistry final : public OpRegistryInterface {
 public:
  static OpRegistry* Global();

  const OpDef* FindOpDef(std::string_view name) const override;
  // ALREADY_EXISTS if the name is taken.
  Status Register(const OpDef& op_def);
  // Sorted by name. The names of internal ops start with an underscore.
  void Export(bool include_internal, OpList* ops) const;
  void GetRegisteredOps(std::vector<OpDef>* ops) const;
  std::string DebugString(bool include_internal) const;

 private:
  OpRegistry() = default;
};

}  // namespace runnel

#endif  // RUNNEL_OP_REGISTRY_H_
