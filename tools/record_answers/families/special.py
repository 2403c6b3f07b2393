"""Special functions. TensorFlow sums their series in the input's own type, which costs it some digits."""

from ..cases import Cases, Tolerance
from ..graph import each, op
from ..values import EDGES, NAN, empty, f64, positive

TOLERANCE = Tolerance(64, 0.1)

ANY_SIGN = "BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 Dawsn FresnelCos FresnelSin Digamma Lgamma"
POSITIVE = "BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1 Expint Spence"


def cases() -> Cases:
    for f in each(ANY_SIGN):
        yield [f([-4.3, -0.6, 0.01, 0.7, 2.2, 9.5]), f(f64([-1.3, 0.4, 6.1])), f(empty())]
        yield f(EDGES)
    for f in each(POSITIVE):
        yield [f([0.01, 0.7, 2.2, 5.4, 9.5]), f(f64([0.4, 1.3, 6.1]))]
        yield f(EDGES)
    for f in each("Erfinv Ndtri"):
        yield [f([-0.95, -0.3, 0.001, 0.2, 0.5, 0.9]), f(f64([0.1, 0.7])), f(EDGES)]
    for f in each("Igamma Igammac IgammaGradA RandomGammaGrad"):
        yield [f([[0.4], [1.0], [5.5]], [0.1, 1.5, 7.0]), f(f64([0.7, 3.0]), f64(2.1))]
        yield f([0.0, -1.0, 1.0, 1.0, NAN, 1.0], [1.0, 1.0, 0.0, -1.0, 1.0, NAN])
    yield [op.Betainc(positive(5), positive(5), [0.0, 0.2, 0.5, 0.9, 1.0]), op.Betainc(f64(2.5), 0.5, f64([0.3, 0.8]))]
    yield op.Betainc([-1.0, 1.0, 1.0, NAN], [1.0, 0.0, 1.0, 1.0], [0.5, 0.5, 1.5, 0.5])
    yield [op.Polygamma([[0.0], [1.0], [3.0]], [0.4, 2.5]), op.Polygamma(f64([2, 1.5]), f64(1.7))]
    yield [op.Zeta([[1.5], [4.0]], [0.4, 2.5]), op.Zeta(f64([1, 0.5, 2, 2, 2.5]), f64([1, 1, -1.5, -2, -1.5]))]
