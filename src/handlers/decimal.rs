//! The arithmetic of `BigDecimal`: 34 significant digits, rounded half to even.

use std::num::NonZeroU64;

use bigdecimal::{BigDecimal, One, RoundingMode, ToPrimitive, Zero};

use crate::support::json::excerpt;

const DIGITS: NonZeroU64 = NonZeroU64::new(34).expect("it is not zero");
/// As in IEEE 754's decimal128. Postgres holds all such numbers.
const LARGEST_EXPONENT: i64 = 6144;
const LONGEST_TEXT: usize = 2 * LARGEST_EXPONENT as usize;

/// Operands and result are plain decimal text. `compare` gives -1, 0 or 1.
pub fn calculate(operation: &str, left: &str, right: &str) -> Result<String, String> {
    let (left, right) = (parse(left)?, parse(right)?);
    let exact = match operation {
        "plus" => left + right,
        "minus" => left - right,
        "times" => left * right,
        "div" if right.is_zero() => return Err("division by zero".into()),
        "div" => left / right,
        "pow" => power(left, &right)?,
        "compare" => (left.cmp(&right) as i8).into(),
        _ => left.sqrt().ok_or("a negative number has no square root")?,
    };
    Ok(rounded(exact)?.to_plain_string())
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
            bounded(exact.with_prec(2 * DIGITS.get()))
        },
    )
}

fn parse(text: &str) -> Result<BigDecimal, String> {
    let number =
        Some(text).filter(|text| text.len() <= LONGEST_TEXT).and_then(|text| text.parse().ok());
    rounded(number.ok_or_else(|| format!("`{}` is not a decimal number", excerpt(text)))?)
}

fn rounded(number: BigDecimal) -> Result<BigDecimal, String> {
    bounded(bounded(number)?.with_precision_round(DIGITS, RoundingMode::HalfEven))
}

fn bounded(number: BigDecimal) -> Result<BigDecimal, String> {
    match (number.digits() as i64).saturating_sub(number.fractional_digit_count()) {
        exponent if number.is_zero() || exponent < -LARGEST_EXPONENT => Ok(BigDecimal::zero()),
        exponent if exponent > LARGEST_EXPONENT => Err("the number is too large".into()),
        _ => Ok(number.normalized()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
