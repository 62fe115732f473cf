// Exponentials, logarithms, trigonometry and special functions.
#include <numbers>

#include "crenel/ops/derivatives/rules.h"
#include "crenel/ops/pointwise.h"
#include "crenel/ops/special.h"

namespace crenel::rules {
namespace {

using std::numbers::ln10;
using std::numbers::ln2;
constexpr double kErfSlopeAtZero = 2 * std::numbers::inv_sqrtpi;

/// 1 - x^2, without cancelling near 1.
Tensor one_less_square(T x) { return (1 - x) * (1 + x); }

Tensor asinh_slope(T t, At at) {
  return is_complex(at.x.dtype()) ? t * rsqrt(1 + square(at.x)) : t / hypot(at.x, 1);
}

Tensor erf_slope(T x) { return exp(-square(x)) * kErfSlopeAtZero; }

/// Divides by the radius twice, since its square may overflow. The origin counts as flat.
Tensor over_squared_radius(T numerator, At at) {
  const Tensor radius = hypot(at.x, at.y);
  const Tensor divisor = where(eq(radius, 0), 1, radius);
  return numerator / divisor / divisor;
}

/// exp(a) / (exp(a) + exp(b)). Equal infinities share equally.
Tensor share(T a, T b) { return sigmoid(where(logical_and(eq(a, b), isinf(a)), 0, a - b)); }

/// Where x is 0, xlogy is 0 even if y has no logarithm.
Tensor y_with_logarithm(At at) { return where(logical_and(eq(at.x, 0), le(at.y, 0)), 1, at.y); }

}  // namespace

std::optional<Partials> of_function(Op op) {
  // clang-format off
  switch (op) {
    case Op::exp: return of({kResult, [](T t, At at) { return t * at.result; }});
    case Op::exp2: return of(chain(kResult, [](T t, At at) { return t * at.result * ln2; }));
    // Not from the result plus 1, which cancels in the left tail.
    case Op::expm1: return of(chain(kX, [](T t, At at) { return t * exp(at.x); }));
    case Op::log: return of({kX, [](T t, At at) { return t / at.x; }});
    case Op::log2: return of(chain(kX, [](T t, At at) { return t / at.x / ln2; }));
    case Op::log10: return of(chain(kX, [](T t, At at) { return t / at.x / ln10; }));
    case Op::log1p: return of(chain(kX, [](T t, At at) { return t / (1 + at.x); }));
    case Op::logit: return of(chain(kX, [](T t, At at) { return t / (at.x * (1 - at.x)); }));
    case Op::logaddexp: return of(chain(kXY, [](T t, At at) { return t * share(at.x, at.y); }),
                                  chain(kXY, [](T t, At at) { return t * share(at.y, at.x); }));
    case Op::xlogy:
      return of(chain(kXY, [](T t, At at) { return xlogy(t, y_with_logarithm(at)); }),
                chain(kXY, [](T t, At at) { return t * (at.x / y_with_logarithm(at)); }));

    case Op::sin: return of({kX, [](T t, At at) { return t * cos(at.x); }});
    case Op::cos: return of({kX, [](T t, At at) { return t * -sin(at.x); }});
    case Op::tan:
      return of(chain(kResult, [](T t, At at) { return t * (1 + square(at.result)); }));
    case Op::sinh: return of(chain(kX, [](T t, At at) { return t * cosh(at.x); }));
    case Op::cosh: return of(chain(kX, [](T t, At at) { return t * sinh(at.x); }));
    case Op::asin:
      return of(chain(kX, [](T t, At at) { return t * rsqrt(one_less_square(at.x)); }));
    case Op::acos:
      return of(chain(kX, [](T t, At at) { return -t * rsqrt(one_less_square(at.x)); }));
    case Op::atan: return of(chain(kX, [](T t, At at) { return t / (1 + square(at.x)); }));
    case Op::asinh: return of(chain(kX, asinh_slope));
    // Two roots, because one of the product would take the wrong branch in the left half-plane.
    case Op::acosh:
      return of(chain(kX, [](T t, At at) { return t * rsqrt(at.x - 1) * rsqrt(at.x + 1); }));
    case Op::atanh: return of(chain(kX, [](T t, At at) { return t / one_less_square(at.x); }));
    case Op::atan2:
      return of(chain(kXY, [](T t, At at) { return t * over_squared_radius(at.y, at); }),
                chain(kXY, [](T t, At at) { return -t * over_squared_radius(at.x, at); }));

    case Op::erf: return of(chain(kX, [](T t, At at) { return t * erf_slope(at.x); }));
    case Op::erfc: return of(chain(kX, [](T t, At at) { return -t * erf_slope(at.x); }));
    case Op::erfinv: return of(chain(kResult, [](T t, At at) { return t / erf_slope(at.result); }));
    case Op::lgamma: return of(chain(kX, [](T t, At at) { return t * digamma(at.x); }));
    case Op::digamma: return of(chain(kX, [](T t, At at) { return t * polygamma(1, at.x); }));
    case Op::polygamma:
      return of(chain(kXY, [](T t, At at) {
        return t * apply_pointwise(Op::polygamma, "polygamma", {at.x, at.y + 1}, at.x.dtype(),
                                   at.x.dtype()); }));
    default: return {};
  }
  // clang-format on
}

}  // namespace crenel::rules
