//! Whole numbers in the binary form of Postgres's `numeric`: a header, then digits in base 10,000.

use alloy_primitives::U256;

const NEGATIVE: u16 = 0x4000;
const FOUR_DIGITS: u64 = 10_000_u64.pow(4);
/// 2^256 has 78 decimal digits.
const MAX_DIGITS: usize = 20;

pub fn write(out: &mut Vec<u8>, mut magnitude: U256, negative: bool) {
    let mut digits = [0u16; MAX_DIGITS];
    let mut count = 0;
    while !magnitude.is_zero() {
        let (rest, mut low) = match u64::try_from(magnitude) {
            Ok(small) => (U256::from(small / FOUR_DIGITS), small % FOUR_DIGITS),
            Err(_) => {
                let (rest, low) = magnitude.div_rem(U256::from(FOUR_DIGITS));
                (rest, low.as_limbs()[0])
            }
        };
        for digit in &mut digits[count..count + 4] {
            *digit = (low % 10_000) as u16;
            low /= 10_000;
        }
        count += 4;
        magnitude = rest;
    }
    let count = digits[..count].iter().rposition(|&digit| digit != 0).map_or(0, |last| last + 1);
    let weight = count.saturating_sub(1) as u16;
    out.extend_from_slice(&(8 + 2 * count as i32).to_be_bytes());
    for word in [count as u16, weight, if negative { NEGATIVE } else { 0 }, 0]
        .iter()
        .chain(digits[..count].iter().rev())
    {
        out.extend_from_slice(&word.to_be_bytes());
    }
}

/// The magnitude and the sign of what [`write`] wrote, without its length.
pub fn read(bytes: &[u8]) -> Option<(U256, bool)> {
    let mut words = bytes.as_chunks().0.iter().map(|&pair| u16::from_be_bytes(pair));
    let (weight, sign, _) = (words.nth(1)?, words.next()?, words.next()?);
    let mut digits = words.chain(std::iter::repeat(0)).take(usize::from(weight) + 1);
    // Most numbers need no arithmetic of 256 bits.
    let high = digits.by_ref().take(9).fold(0, |sum, digit| sum * 10_000 + u128::from(digit));
    let magnitude = digits.try_fold(U256::from(high), |sum, digit| {
        sum.checked_mul(U256::from(10_000))?.checked_add(U256::from(digit))
    });
    Some((magnitude?, sign == NEGATIVE))
}

/// The decimal text of what [`write`] wrote, without its length.
pub fn to_decimal(bytes: &[u8]) -> String {
    let words: Vec<u16> =
        bytes.as_chunks().0.iter().map(|&pair| u16::from_be_bytes(pair)).collect();
    let [_, weight, sign, _, first, rest @ ..] = words.as_slice() else { return "0".into() };
    let mut text = format!("{}{first}", if *sign == NEGATIVE { "-" } else { "" });
    // Postgres leaves out the last digits if they are zero.
    for digit in rest.iter().chain(std::iter::repeat(&0)).take((*weight).into()) {
        text.extend([1000, 100, 10, 1].map(|unit| char::from(b'0' + (digit / unit % 10) as u8)));
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::support::testing::seeded())]
        #[test]
        fn any_number_reads_back(limbs: [u64; 4], shift in 0..=256usize, negative: bool) {
            let magnitude = U256::from_limbs(limbs) >> shift;
            let mut bytes = vec![];
            write(&mut bytes, magnitude, negative);
            prop_assert_eq!(read(&bytes[4..]), Some((magnitude, negative)));
            let sign = if negative && !magnitude.is_zero() { "-" } else { "" };
            prop_assert_eq!(to_decimal(&bytes[4..]), format!("{sign}{magnitude}"));
        }
    }
}
