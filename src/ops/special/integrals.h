#pragma once

// The special functions that Eigen lacks, to about twelve digits.

#include <complex>

namespace runnel::special {

double Dawson(double x);
// Ei(x); NaN below zero.
double ExponentialIntegral(double x);
// C(x) + i S(x).
std::complex<double> Fresnel(double x);
// The dilogarithm of 1 - x; NaN below zero.
double Spence(double x);

}  // namespace runnel::special
