//! Sizes as `du -h` prints them: in powers of 1024, and never rounded down.

pub fn human(amount: u64) -> String {
    if amount < 1024 {
        return amount.to_string();
    }
    let amount = u128::from(amount);
    let units = (1..)
        .map(|power| 1_u128 << (10 * power))
        .zip("KMGTPE".chars());
    let mut fitting = units.filter(|&(unit, _)| amount.div_ceil(unit) < 1024);
    let (unit, letter) = fitting.next().expect("64 bits are 16E at most");
    match (amount * 10).div_ceil(unit) {
        tenths @ ..100 => format!("{}.{}{letter}", tenths / 10, tenths % 10),
        _ => format!("{}{letter}", amount.div_ceil(unit)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_boundary_rounds_up() {
        for (amount, expected) in [
            (0, "0"),
            (1023, "1023"),
            (1024, "1.0K"),
            (1025, "1.1K"),
            (10_137, "9.9K"),
            (10_138, "10K"),
            (10_241, "11K"),
            (1023 << 10, "1023K"),
            ((1023 << 10) + 1, "1.0M"),
            (u64::MAX - 1, "16E"),
        ] {
            assert_eq!(human(amount), expected);
        }
    }
}
