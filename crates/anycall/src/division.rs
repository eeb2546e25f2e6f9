//! Rewrites signed division in LLVM's textual IR as unsigned division.
//!
//! BPF has had signed division only since Linux 6.6, and older compilers crash on it. Dividing the
//! magnitudes and restoring the sign gives C's result, which rounds towards zero.

use std::fmt::Write;

/// `%result = sdiv i64 %dividend, %divisor, !dbg !7`, or the same with `srem`.
struct Division<'a> {
    result: &'a str,
    is_remainder: bool,
    bits: u32,
    dividend: &'a str,
    divisor: &'a str,
    /// The place in the source, with its comma.
    metadata: &'a str,
}

/// An operand may be a constant expression, with commas of its own in parentheses.
fn split_operands(operands: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    let comma = operands.find(|character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        character == ',' && depth == 0
    })?;
    Some((&operands[..comma], operands[comma + 1..].trim_start()))
}

impl<'a> Division<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (result, rest) = line.strip_prefix("  ")?.split_once(" = ")?;
        let (operation, rest) = rest.split_once(' ')?;
        let is_remainder = match operation {
            "sdiv" => false,
            "srem" => true,
            _ => return None,
        };
        let (integer, rest) = rest.trim_start_matches("exact ").split_once(' ')?;
        let (operands, metadata) = rest.split_at(rest.find(", !").unwrap_or(rest.len()));
        let (dividend, divisor) = split_operands(operands)?;
        Some(Self {
            result,
            is_remainder,
            bits: integer.strip_prefix('i')?.parse().ok()?,
            dividend,
            divisor,
            metadata,
        })
    }

    /// The new values have names that start with `prefix`, so the numbered ones keep their numbers.
    /// A sign is 0 or -1, and `(x ^ sign) - sign` negates `x` for the latter.
    fn write_unsigned(&self, prefix: &str, output: &mut String) {
        let mut emit = |result: String, operation, left: &str, right: &str| {
            let (bits, metadata) = (self.bits, self.metadata);
            let _ = writeln!(
                output,
                "  {result} = {operation} i{bits} {left}, {right}{metadata}"
            );
            result
        };
        let name = |part: &str, step: &str| format!("{prefix}.{part}.{step}");
        let top_bit = (self.bits - 1).to_string();
        let operands = [("dividend", self.dividend), ("divisor", self.divisor)];
        let [(dividend, dividend_sign), (divisor, divisor_sign)] = operands.map(|(part, value)| {
            let sign = emit(name(part, "sign"), "ashr", value, &top_bit);
            let flipped = emit(name(part, "flipped"), "xor", value, &sign);
            (emit(name(part, "magnitude"), "sub", &flipped, &sign), sign)
        });
        let (operation, other_sign) = match self.is_remainder {
            true => ("urem", "0"),
            false => ("udiv", divisor_sign.as_str()),
        };
        let magnitude = emit(name("result", "magnitude"), operation, &dividend, &divisor);
        let sign = emit(name("result", "sign"), "xor", &dividend_sign, other_sign);
        let flipped = emit(name("result", "flipped"), "xor", &magnitude, &sign);
        emit(self.result.into(), "sub", &flipped, &sign);
    }
}

pub fn make_unsigned(ir: &str) -> String {
    let mut output = String::with_capacity(ir.len());
    for (number, line) in ir.lines().enumerate() {
        match Division::parse(line) {
            Some(division) => division.write_unsigned(&format!("%division{number}"), &mut output),
            None => output.extend([line, "\n"]),
        }
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_signed_divisions_change() {
        let others = "@text = constant [9 x i8] c\"a = sdiv \"\n  %3 = udiv i64 %1, %2\n";
        assert_eq!(make_unsigned(others), others);
        let rewritten = make_unsigned("  %3 = sdiv exact i32 sub (i32 7, i32 2), %2, !dbg !9\n");
        assert!(rewritten.contains("ashr i32 sub (i32 7, i32 2), 31, !dbg !9\n"));
        assert!(rewritten.contains(" udiv ") && !rewritten.contains("sdiv"));
        assert!(rewritten.lines().last().unwrap().starts_with("  %3 = sub"));
    }
}
