#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <tgmath.h>

/* C has no 16-bit floats, so they are held as bits: a sign, E bits of exponent and 15 - E of mantissa. */
static inline float decode(uint16_t bits, int e) {
  int m = 15 - e, bias = (1 << (e - 1)) - 1, exponent = (bits & 0x7fff) >> m, mantissa = bits & ((1 << m) - 1);
  float size = exponent == 2 * bias + 1 ? (mantissa ? NAN : INFINITY)
               : exponent               ? ldexpf(mantissa + (1 << m), exponent - bias - m)
                                        : ldexpf(mantissa, 1 - bias - m);
  return bits >> 15 ? -size : size;
}

static inline uint16_t encode(long double x, int e, int toward_zero) {
  int m = 15 - e, bias = (1 << (e - 1)) - 1, infinity = (2 * bias + 1) << m, sign = signbit(x) ? 0x8000 : 0;
  if (!isfinite(x)) return sign | infinity | (isnan(x) ? 1 << (m - 1) : 0);
  int exponent = x == 0 || ilogbl(x) < 1 - bias ? 1 - bias : ilogbl(x);
  long double steps = ldexpl(fabsl(x), m - exponent);
  long bits = (long)(toward_zero ? truncl(steps) : nearbyintl(steps)) + ((long)(exponent + bias - 1) << m);
  return sign | (bits < infinity ? bits : infinity - toward_zero);
}

static inline float narrow_toward_zero(double x) {
  float nearest = x;
  return fabs((double)nearest) > fabs(x) ? nextafterf(nearest, 0) : nearest;
}

static inline uint64_t multiply_high(uint64_t a, uint64_t b) {
  uint64_t low = (a & UINT32_MAX) * (b & UINT32_MAX), middle = (a >> 32) * (b & UINT32_MAX) + (low >> 32);
  return (a >> 32) * (b >> 32) + (middle >> 32) + (((a & UINT32_MAX) * (b >> 32) + (middle & UINT32_MAX)) >> 32);
}

/* These give NaN if either operand is, and order -0 before +0. */
static inline double minimum(double a, double b) { return isnan(a) || a < b || (a == b && signbit(a)) ? a : b; }
static inline double maximum(double a, double b) { return isnan(a) || a > b || (a == b && signbit(b)) ? a : b; }
