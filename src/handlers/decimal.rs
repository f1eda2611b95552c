//! The arithmetic of `BigDecimal`: 34 significant digits, rounded half to even. The four basic
//! operations work in 256 bits, which is ten times as fast as numbers of any size are.

use std::{cmp::Ordering, fmt, iter::repeat_n, sync::LazyLock};

use alloy_primitives::U256;
use bigdecimal::{BigDecimal, One, ToPrimitive, Zero};

use crate::support::json::excerpt;

const DIGITS: usize = 34;
/// As in IEEE 754's decimal128. Postgres holds all such numbers.
const LARGEST_EXPONENT: i64 = 6144;
const LONGEST_TEXT: usize = 2 * LARGEST_EXPONENT as usize;
/// 256 bits hold a number that is shifted by so many digits. One that is smaller than another by
/// more adds nothing to it.
const LONGEST_SHIFT: usize = 42;

static POWERS: LazyLock<Vec<U256>> = LazyLock::new(|| {
    std::iter::successors(Some(U256::ONE), |power| power.checked_mul(U256::from(10))).collect()
});

/// `digits` times ten to the `exponent`. Unless it is zero, it has just 34 digits.
#[derive(Clone, Copy, Default)]
struct Decimal {
    is_negative: bool,
    digits: U256,
    exponent: i64,
}

/// Operands and result are plain decimal text. `compare` gives -1, 0 or 1.
pub fn calculate(operation: &str, left: &str, right: &str) -> Result<String, String> {
    let (left, right) = (Decimal::parse(left)?, Decimal::parse(right)?);
    let result = match operation {
        "plus" => left.plus(right),
        "minus" => left.plus(right.negated()),
        "times" => left.times(right),
        "div" => left.divided_by(right)?,
        "compare" => return Ok((left.plus(right.negated()).sign() as i8).to_string()),
        "pow" => Decimal::of(power(left.widened(), &right.widened())?)?,
        _ => Decimal::of(left.widened().sqrt().ok_or("a negative number has no square root")?)?,
    };
    Ok(result.bounded()?.to_string())
}

impl Decimal {
    /// `is_inexact` says that more follows the digits, of which there are then over 34.
    fn rounded(is_negative: bool, digits: U256, exponent: i64, is_inexact: bool) -> Self {
        let count = POWERS.partition_point(|power| *power <= digits);
        let exponent = exponent + count as i64 - DIGITS as i64;
        match count {
            0 => Self::default(),
            1..=DIGITS => Self { is_negative, digits: digits * POWERS[DIGITS - count], exponent },
            _ => {
                let unit = POWERS[count - DIGITS];
                let (kept, rest) = digits.div_rem(unit);
                let rises = match rest.cmp(&(unit >> 1)) {
                    Ordering::Equal => is_inexact || kept.bit(0),
                    order => order.is_gt(),
                };
                Self::rounded(is_negative, kept + U256::from(rises), exponent, false)
            }
        }
    }

    fn bounded(self) -> Result<Self, String> {
        Ok(if is_negligible(self.exponent + DIGITS as i64)? { Self::default() } else { self })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let text =
            Some(text).filter(|text| text.len() <= LONGEST_TEXT).ok_or_else(|| refusal(text))?;
        match Self::from_usual(text) {
            Some(number) => number.bounded(),
            None => Self::of(text.parse().map_err(|_| refusal(text))?),
        }
    }

    /// Only the usual spellings.
    fn from_usual(text: &str) -> Option<Self> {
        let (text, shift) = text.split_once('e').unwrap_or((text, "0"));
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let mut exponent = i64::from(shift.parse::<i32>().ok()?) - fraction.len() as i64;
        let (mut digits, mut is_inexact) = (0u128, false);
        for digit in whole.bytes().chain(fraction.bytes()) {
            let digit = char::from(digit).to_digit(10)?;
            if digits < 10u128.pow(DIGITS as u32 + 1) {
                digits = digits * 10 + u128::from(digit);
            } else {
                (exponent, is_inexact) = (exponent + 1, is_inexact || digit > 0);
            }
        }
        let is_negative = unsigned.len() < text.len();
        (!whole.is_empty())
            .then(|| Self::rounded(is_negative, U256::from(digits), exponent, is_inexact))
    }

    fn of(number: BigDecimal) -> Result<Self, String> {
        let text = bounded(number)?.to_plain_string();
        Self::from_usual(&text).ok_or_else(|| refusal(&text))?.bounded()
    }

    fn widened(self) -> BigDecimal {
        self.to_string().parse().unwrap_or_default()
    }

    fn sign(self) -> Ordering {
        let size = self.digits.cmp(&U256::ZERO);
        if self.is_negative { size.reverse() } else { size }
    }

    fn negated(self) -> Self {
        Self { is_negative: !self.is_negative, ..self }
    }

    fn plus(self, other: Self) -> Self {
        let size = |it: Self| (!it.digits.is_zero(), it.exponent, it.digits);
        let (large, small) = if size(self) < size(other) { (other, self) } else { (self, other) };
        let shift = large.exponent.abs_diff(small.exponent) as usize;
        if small.digits.is_zero() || shift > LONGEST_SHIFT {
            return large;
        }
        let digits = match large.digits * POWERS[shift] {
            shifted if large.is_negative == small.is_negative => shifted + small.digits,
            shifted => shifted - small.digits,
        };
        Self::rounded(large.is_negative, digits, small.exponent, false)
    }

    fn times(self, other: Self) -> Self {
        let (digits, exponent) = (self.digits * other.digits, self.exponent + other.exponent);
        Self::rounded(self.is_negative != other.is_negative, digits, exponent, false)
    }

    fn divided_by(self, other: Self) -> Result<Self, String> {
        if other.digits.is_zero() {
            return Err("division by zero".into());
        }
        let (digits, rest) = (self.digits * POWERS[LONGEST_SHIFT]).div_rem(other.digits);
        let exponent = self.exponent - other.exponent - LONGEST_SHIFT as i64;
        Ok(Self::rounded(self.is_negative != other.is_negative, digits, exponent, !rest.is_zero()))
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.digits.is_zero() {
            return f.write_str("0");
        }
        let all = self.digits.saturating_to::<u128>().to_string();
        let (digits, point) = (all.trim_end_matches('0'), self.exponent + DIGITS as i64);
        let zeros = |count: i64| repeat_n('0', count.max(0) as usize).collect::<String>();
        let (whole, fraction) = digits.split_at(point.clamp(0, digits.len() as i64) as usize);
        let sign = if self.is_negative { "-" } else { "" };
        f.write_str(&match (whole, fraction) {
            (_, "") => [sign, whole, &zeros(point - whole.len() as i64)].concat(),
            ("", _) => [sign, "0.", &zeros(-point), fraction].concat(),
            _ => [sign, whole, ".", fraction].concat(),
        })
    }
}

fn refusal(text: &str) -> String {
    format!("`{}` is not a decimal number", excerpt(text))
}

/// Of a number with so many digits before its point.
fn is_negligible(exponent: i64) -> Result<bool, String> {
    if exponent > LARGEST_EXPONENT {
        Err("the number is too large".into())
    } else {
        Ok(exponent < -LARGEST_EXPONENT)
    }
}

fn bounded(number: BigDecimal) -> Result<BigDecimal, String> {
    let exponent = (number.digits() as i64).saturating_sub(number.fractional_digit_count());
    Ok(if number.is_zero() || is_negligible(exponent)? { BigDecimal::zero() } else { number })
}

fn power(base: BigDecimal, exponent: &BigDecimal) -> Result<BigDecimal, String> {
    let count =
        exponent.to_i64().filter(|_| exponent.is_integer()).ok_or("`pow` takes a whole number")?;
    let base = match count {
        ..0 if base.is_zero() => return Err("division by zero".into()),
        ..0 => BigDecimal::one() / base,
        _ => base,
    };
    let bits = (0..u64::BITS - count.unsigned_abs().leading_zeros()).rev();
    bits.map(|bit| count.unsigned_abs() >> bit & 1 == 1).try_fold(
        BigDecimal::one(),
        |so_far, is_set| {
            let exact = if is_set { so_far.square() * &base } else { so_far.square() };
            bounded(exact.with_prec(2 * DIGITS as u64))
        },
    )
}

#[cfg(test)]
mod tests {
    use bigdecimal::RoundingMode;
    use proptest::prelude::*;

    use super::*;

    const NUMBER: &str = "-?([0-9]{1,45}|[059]{1,45}|9{30,36}|10{30,36})(\\.[0-9]{1,40}|\\.0{30,\
                          50}5|e-?[0-9]{1,2})?";

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]
        #[test]
        fn it_agrees_with_numbers_of_any_size(left in NUMBER, right in NUMBER) {
            let digits = (DIGITS as u64).try_into().unwrap();
            let round = |it: BigDecimal| it.with_precision_round(digits, RoundingMode::HalfEven).normalized();
            let [a, b] = [&left, &right].map(|text| round(text.parse().unwrap()));
            let quotient = (!b.is_zero()).then(|| ("div", &a / &b));
            let exact = [("plus", &a + &b), ("minus", &a - &b), ("times", &a * &b), ("compare", (a.cmp(&b) as i8).into())];
            for (operation, exact) in exact.into_iter().chain(quotient) {
                prop_assert_eq!(calculate(operation, &left, &right), Ok(round(exact).to_plain_string()), "{}", operation);
            }
        }
    }

    #[test]
    fn results_have_34_digits_and_a_bounded_size() {
        for (operation, left, right, expected) in [
            ("plus", "0.1", "0.2", Some("0.3")),
            ("div", "2", "3", Some("0.6666666666666666666666666666666667")),
            ("plus", "1e33", "0.5", Some("1000000000000000000000000000000000")),
            ("plus", "1e33", "1.5", Some("1000000000000000000000000000000002")),
            ("times", "1e-4000", "1e-4000", Some("0")),
            ("compare", "-1.50", "-1.5", Some("0")),
            ("sqrt", "2", "0", Some("1.414213562373095048801688724209698")),
            ("times", "1e4000", "1e4000", None),
            ("plus", "1e999999999999", "1", None),
            ("div", "1", "0", None),
            ("pow", "1.0001", "887220", Some("338492131855223783697272027725896700000")),
            ("pow", "2", "-3", Some("0.125")),
            ("pow", "10", "-7000", Some("0")),
            ("pow", "2", "0.5", None),
        ] {
            assert_eq!(
                calculate(operation, left, right).ok().as_deref(),
                expected,
                "{left} {right}"
            );
        }
    }
}
