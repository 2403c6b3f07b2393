// The optimisers. Their loops avoid branches, so that the compiler vectorises them.

#include <cmath>
#include <complex>

#include "ops/state/lanes.h"
#include "ops/training/optimizer.h"

namespace runnel {
namespace {

template <class T>
T Larger(T a, T b) {
  return a > b ? a : b;
}

template <class T>
T Sign(T x) {
  return (x > 0 ? T(1) : T(0)) - (x < 0 ? T(1) : T(0));
}

// Moves x towards zero by `amount`, and no further.
template <class T>
T Shrink(T x, T amount) {
  return std::copysign(Larger(T(0), std::abs(x) - amount), x);
}

// Calls body(gradient, var, slot...) on each element.
template <int kSlots, class T, class Body>
void Each(const Stretch<T>& s, Body body) {
  const T* grad = s.grad;
  T* var = s.var;
  const auto [first, second, third] = s.slots;
  ForLanes<T>(0, s.count, [=, a = first, b = second, c = third](int64_t i) {
    if constexpr (kSlots == 0) body(grad[i], var[i]);
    if constexpr (kSlots == 1) body(grad[i], var[i], a[i]);
    if constexpr (kSlots == 2) body(grad[i], var[i], a[i], b[i]);
    if constexpr (kSlots == 3) body(grad[i], var[i], a[i], b[i], c[i]);
  });
}

template <class T>
void GradientDescent(const Stretch<T>& s) {
  Each<0>(s, [lr = s.scalars[0]](T g, T& var) { var -= g * lr; });
}

template <class T>
void ProximalGradientDescent(const Stretch<T>& s) {
  const T lr = s.scalars[0], l1 = Larger(T(0), s.scalars[1]), l2 = s.scalars[2];
  Each<0>(s, [=](T g, T& var) { var = Shrink(var - g * lr, lr * l1) / (1 + l2 * lr); });
}

template <class T>
void Momentum(const Stretch<T>& s) {
  const T lr = s.scalars[0], momentum = s.scalars[1];
  if (!s.option) return Each<1>(s, [=](T g, T& var, T& accum) { var -= (accum = accum * momentum + g) * lr; });
  Each<1>(s, [=](T g, T& var, T& accum) {
    accum = accum * momentum + g;
    var -= g * lr + accum * momentum * lr;
  });
}

template <class T>
void KerasMomentum(const Stretch<T>& s) {
  const T lr = s.scalars[0], momentum = s.scalars[1];
  if (!s.option) return Each<1>(s, [=](T g, T& var, T& accum) { var += accum = accum * momentum - g * lr; });
  Each<1>(s, [=](T g, T& var, T& accum) {
    accum = accum * momentum - g * lr;
    var += accum * momentum - g * lr;
  });
}

// The first version has no epsilon, which is then zero.
template <class T>
void Adagrad(const Stretch<T>& s) {
  const T lr = s.scalars[0], epsilon = s.scalars[1];
  if (!s.option) return Each<1>(s, [=](T g, T& var, T& accum) { var -= g * lr / (std::sqrt(accum) + epsilon); });
  Each<1>(s, [=](T g, T& var, T& accum) { var -= g * lr / (std::sqrt(accum += g * g) + epsilon); });
}

template <class T>
void ProximalAdagrad(const Stretch<T>& s) {
  const T lr = s.scalars[0], l1 = s.scalars[1], l2 = s.scalars[2];
  Each<1>(s, [=](T g, T& var, T& accum) {
    const T rate = lr / std::sqrt(accum += g * g);
    var = Shrink(var - g * rate, rate * l1) / (1 + l2 * rate);
  });
}

template <class T>
void AdagradDualAveraging(const Stretch<T>& s) {
  const T lr = s.scalars[0], l1 = Larger(T(0), s.scalars[1]), l2 = s.scalars[2], step = s.scalars[3];
  Each<2>(s, [=](T g, T& var, T& sum, T& squares) {
    sum += g;
    squares += g * g;
    var = -lr * Shrink(sum, l1 * step) / (l2 * step * lr + std::sqrt(squares));
  });
}

template <class T>
void Adadelta(const Stretch<T>& s) {
  const T lr = s.scalars[0], rho = s.scalars[1], epsilon = s.scalars[2];
  Each<2>(s, [=](T g, T& var, T& accum, T& updates) {
    accum = accum * rho + g * g * (T(1) - rho);
    const T update = std::sqrt(updates + epsilon) / std::sqrt(accum + epsilon) * g;
    var -= update * lr;
    updates = updates * rho + update * update * (T(1) - rho);
  });
}

template <class T>
void FollowTheLeader(const Stretch<T>& s, T shrinkage, T power) {
  const T lr = s.scalars[0];
  // The option keeps `linear` multiplied by the rate, which may then be zero.
  const T scale = s.option ? lr : 1, divisor = s.option ? 1 : lr;
  const T l1 = s.scalars[1] * scale, l2 = 2 * s.scalars[2] * scale;
  const bool dense = !s.sparse;
  const auto update = [&](auto raise) {
    Each<2>(s, [=](T g, T& var, T& accum, T& linear) {
      const T before = raise(accum);
      const T after = raise(accum += g * g);
      linear += (g + 2 * shrinkage * var) * scale - (after - before) / divisor * var;
      const T excess = Shrink(linear, l1);
      // Adding one where there is no excess keeps 0/0 out.
      const T leader = -excess / (after / divisor + l2 + (excess == 0 ? T(1) : T(0)));
      // TensorFlow's dense ops give zero unless |linear| > l1, which a NaN is not.
      var = dense && std::isnan(linear) ? T(0) : leader;
    });
  };
  if (power == T(-0.5)) return update([](T x) { return std::sqrt(x); });
  update([=](T x) { return std::pow(x, -power); });
}

template <class T>
void Ftrl(const Stretch<T>& s) {
  FollowTheLeader(s, T(0), s.scalars[3]);
}

template <class T>
void FtrlV2(const Stretch<T>& s) {
  FollowTheLeader(s, s.scalars[3], s.scalars[4]);
}

template <class T>
struct AdamSettings {
  explicit AdamSettings(const T* scalars)
      : rate(scalars[2] * std::sqrt(T(1) - scalars[1]) / (T(1) - scalars[0])),
        beta1(scalars[3]),
        beta2(scalars[4]),
        epsilon(scalars[5]) {}

  void UpdateMoments(T g, T& m, T& v) const {
    m += (g - m) * (T(1) - beta1);
    v += (g * g - v) * (T(1) - beta2);
  }
  T Step(T m, T v) const { return m * rate / (std::sqrt(v) + epsilon); }

  T rate, beta1, beta2, epsilon;
};

template <class T>
void Adam(const Stretch<T>& s) {
  const AdamSettings<T> adam(s.scalars);
  if (s.option) {
    return Each<2>(s, [=](T g, T& var, T& m, T& v) {
      adam.UpdateMoments(g, m, v);
      var -= adam.Step(g * (T(1) - adam.beta1) + adam.beta1 * m, v);
    });
  }
  Each<2>(s, [=](T g, T& var, T& m, T& v) {
    adam.UpdateMoments(g, m, v);
    var -= adam.Step(m, v);
  });
}

template <class T>
void Amsgrad(const Stretch<T>& s) {
  Each<3>(s, [adam = AdamSettings<T>(s.scalars)](T g, T& var, T& m, T& v, T& largest) {
    adam.UpdateMoments(g, m, v);
    var -= adam.Step(m, largest = Larger(largest, v));
  });
}

template <class T>
void AdaMax(const Stretch<T>& s) {
  const T rate = s.scalars[1] / (1 - s.scalars[0]), beta1 = s.scalars[2], beta2 = s.scalars[3], epsilon = s.scalars[4];
  Each<2>(s, [=](T g, T& var, T& m, T& v) {
    m += (g - m) * (1 - beta1);
    v = Larger(beta2 * v, std::abs(g));
    var -= rate * (m / (v + epsilon));
  });
}

template <class T>
void RmsProp(const Stretch<T>& s) {
  const T lr = s.scalars[0], rho = s.scalars[1], momentum = s.scalars[2], epsilon = s.scalars[3];
  Each<2>(s, [=](T g, T& var, T& square, T& velocity) {
    square += (g * g - square) * (T(1) - rho);
    var -= velocity = velocity * momentum + g * lr / std::sqrt(square + epsilon);
  });
}

template <class T>
void CenteredRmsProp(const Stretch<T>& s) {
  const T lr = s.scalars[0], rho = s.scalars[1], momentum = s.scalars[2], epsilon = s.scalars[3];
  Each<3>(s, [=](T g, T& var, T& mean, T& square, T& velocity) {
    square += (g * g - square) * (T(1) - rho);
    mean += (g - mean) * (T(1) - rho);
    var -= velocity = velocity * momentum + g * lr / std::sqrt(square - mean * mean + epsilon);
  });
}

// Scales each step by whether the gradient agrees in sign with its moving average, opposes it, or neither.
template <class T>
void SignedStep(const Stretch<T>& s, T agreeing, T opposing, T neither) {
  Each<1>(s, [=, lr = s.scalars[0], beta = s.scalars[3]](T g, T& var, T& m) {
    m = m * beta + g * (1 - beta);
    const T agreement = Sign(g) * Sign(m);
    const T scale = agreement > 0 ? agreeing : agreement < 0 ? opposing : neither;
    var -= lr * (std::isnan(m) ? m : scale) * g;
  });
}

template <class T>
void AddSign(const Stretch<T>& s) {
  const T alpha = s.scalars[1], decay = s.scalars[2];
  SignedStep(s, alpha + decay, alpha - decay, alpha);
}

template <class T>
void PowerSign(const Stretch<T>& s) {
  const T exponent = s.scalars[1] * s.scalars[2];
  SignedStep(s, std::exp(exponent), std::exp(-exponent), T(1));
}

#define RUNNEL_REAL(formula) {formula<float>, formula<double>, nullptr, nullptr}
#define RUNNEL_COMPLEX(formula) {formula<float>, formula<double>, formula<complex64>, formula<complex128>}
constexpr Optimizer kGradientDescent{"vsg", RUNNEL_COMPLEX(GradientDescent)};
constexpr Optimizer kProximalGradientDescent{"vsssgi", RUNNEL_REAL(ProximalGradientDescent)};
constexpr Optimizer kMomentum{"vvsgis", RUNNEL_COMPLEX(Momentum)};
constexpr Optimizer kKerasMomentum{"vvsgis", RUNNEL_COMPLEX(KerasMomentum)};
constexpr Optimizer kAdagrad{"vvsgi", RUNNEL_COMPLEX(Adagrad)};
constexpr Optimizer kAdagradV2{"vvssgi", RUNNEL_COMPLEX(Adagrad)};
constexpr Optimizer kProximalAdagrad{"vvpnngi", RUNNEL_REAL(ProximalAdagrad)};
constexpr Optimizer kAdagradDA{"vvvgissss", RUNNEL_REAL(AdagradDualAveraging)};
constexpr Optimizer kAdadelta{"vvvsssgi", RUNNEL_COMPLEX(Adadelta)};
constexpr Optimizer kFtrl{"vvvgipnnm", RUNNEL_REAL(Ftrl)};
constexpr Optimizer kFtrlV2{"vvvgipnnnm", RUNNEL_REAL(FtrlV2)};
constexpr Optimizer kAdam{"vvvssssssg", RUNNEL_COMPLEX(Adam)};
constexpr Optimizer kAdamWithAmsgrad{"vvvvssssssg", RUNNEL_REAL(Amsgrad)};
constexpr Optimizer kAdaMax{"vvvsssssg", RUNNEL_REAL(AdaMax)};
constexpr Optimizer kRMSProp{"vvvssssgi", RUNNEL_COMPLEX(RmsProp)};
constexpr Optimizer kCenteredRMSProp{"vvvvssssgi", RUNNEL_COMPLEX(CenteredRmsProp)};
constexpr Optimizer kAddSign{"vvssssg", RUNNEL_REAL(AddSign)};
constexpr Optimizer kPowerSign{"vvssssg", RUNNEL_REAL(PowerSign)};

#define RUNNEL_DENSE(name) OptimizerOp<k##name>("Apply" #name), OptimizerOp<k##name>("ResourceApply" #name)
#define RUNNEL_DENSE_AND_SPARSE(name)                                                   \
  RUNNEL_DENSE(name), OptimizerOp<k##name, GradientForm::kSparse>("SparseApply" #name), \
      OptimizerOp<k##name, GradientForm::kSparse>("ResourceSparseApply" #name)
constexpr OpRecord kOps[] = {
    RUNNEL_DENSE(GradientDescent),
    RUNNEL_DENSE(Adam),
    RUNNEL_DENSE(AdaMax),
    RUNNEL_DENSE(AddSign),
    RUNNEL_DENSE(PowerSign),
    RUNNEL_DENSE_AND_SPARSE(ProximalGradientDescent),
    RUNNEL_DENSE_AND_SPARSE(Momentum),
    RUNNEL_DENSE_AND_SPARSE(Adagrad),
    RUNNEL_DENSE_AND_SPARSE(AdagradV2),
    RUNNEL_DENSE_AND_SPARSE(ProximalAdagrad),
    RUNNEL_DENSE_AND_SPARSE(AdagradDA),
    RUNNEL_DENSE_AND_SPARSE(Adadelta),
    RUNNEL_DENSE_AND_SPARSE(Ftrl),
    RUNNEL_DENSE_AND_SPARSE(FtrlV2),
    RUNNEL_DENSE_AND_SPARSE(RMSProp),
    RUNNEL_DENSE_AND_SPARSE(CenteredRMSProp),
    OptimizerOp<kKerasMomentum>("ResourceApplyKerasMomentum"),
    OptimizerOp<kKerasMomentum, GradientForm::kSparse>("ResourceSparseApplyKerasMomentum"),
    OptimizerOp<kAdamWithAmsgrad>("ResourceApplyAdamWithAmsgrad"),
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
