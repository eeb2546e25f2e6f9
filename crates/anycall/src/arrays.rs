//! Tells a program, in LLVM's textual IR, which local array a pointer points into.
//!
//! In `snprintf(text + used, sizeof(text) - used, …)` the verifier cannot see that the offset and
//! the size add up to the array. So `<anycall/address.h>` asks for the array itself, by calls that
//! are answered here, and gives the module the offset separately.

use std::collections::HashMap;

const BASE: &str = "@anycall_array_(";
const SIZE: &str = "@anycall_array_size_(";
const KNOWN_SIZE: &str = "@anycall_known_size_(";

/// Each value of a function, and the instruction that makes it.
type Definitions<'a> = HashMap<&'a str, &'a str>;

/// The names that start with a percent sign, which are those of values and of structures.
fn names(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split([' ', ',', '(', ')']);
    words.filter(|word| word.starts_with('%'))
}

/// A local variable.
struct Array<'a> {
    name: &'a str,
    kind: &'a str,
    size: u64,
}

/// The bytes of an array of integers, or of the one integer that the optimizer makes of a short array.
fn size_of_kind(kind: &str) -> Option<u64> {
    match kind.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        Some(array) => {
            let (count, element) = array.split_once(" x ")?;
            size_of_kind(element)?.checked_mul(count.parse().ok()?)
        }
        None => Some(kind.strip_prefix('i')?.parse::<u64>().ok()? / 8),
    }
}

/// The array from which `pointer` is computed.
fn array_of<'a>(definitions: &Definitions<'a>, mut pointer: &'a str) -> Option<Array<'a>> {
    // Only unreachable code, which the optimizer has removed, could make this go round.
    loop {
        let (operation, operands) = definitions.get(pointer)?.split_once(' ')?;
        pointer = match operation {
            "getelementptr" | "bitcast" => {
                names(operands).find(|it| definitions.contains_key(it))?
            }
            "alloca" => {
                let (name, kind) = (pointer, operands.split_once(", align ")?.0);
                return size_of_kind(kind).map(|size| Array { name, kind, size });
            }
            _ => return None,
        };
    }
}

/// The instruction that replaces a call of one of those functions.
fn answer(definitions: &Definitions, call: &str) -> Option<String> {
    let question = [BASE, SIZE, KNOWN_SIZE]
        .into_iter()
        .find(|it| call.contains(it))?;
    let (before, arguments) = call.split_once(question)?;
    let argument = arguments.split(')').next()?;
    let array = names(argument).last();
    let array = array.and_then(|pointer| array_of(definitions, pointer));
    // Newer compilers have one type for all pointers.
    let typed = before.ends_with("i8* ");
    Some(match (question, array) {
        (BASE, Some(Array { name, kind, .. })) if typed => format!("bitcast {kind}* {name} to i8*"),
        (BASE, Some(Array { name, .. })) => format!("bitcast ptr {name} to ptr"),
        (BASE, None) => format!("inttoptr i64 0 to {}", if typed { "i8*" } else { "ptr" }),
        (KNOWN_SIZE, None) => return None,
        (_, array) => format!("add i64 0, {}", array.map_or(0, |it| it.size)),
    })
}

fn definition(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix("  ")?.split_once(" = ")
}

pub fn resolve(ir: &str) -> String {
    let mut output = String::with_capacity(ir.len());
    for function in ir.split_inclusive("\n}\n") {
        let definitions = function.lines().filter_map(definition).collect();
        for line in function.lines() {
            match definition(line).and_then(|(name, it)| Some((name, answer(&definitions, it)?))) {
                Some((name, answer)) => output += &format!("  {name} = {answer}\n"),
                None => output.extend([line, "\n"]),
            }
        }
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_integers_and_their_arrays_have_a_size() {
        let kinds = ["i64", "[3 x [5 x i32]]", "[2 x i8*]", "i8, i64 %2", "%pair"];
        assert_eq!(
            kinds.map(size_of_kind),
            [Some(8), Some(60), None, None, None]
        );
    }

    #[test]
    fn only_a_pointer_into_a_local_array_has_a_size() {
        let ir = "define void @f(ptr %0, i64 %1) {
  %3 = alloca [40 x i8], align 1
  %4 = getelementptr inbounds [40 x i8], ptr %3, i64 0, i64 %1
  %5 = call i64 @anycall_array_size_(ptr noundef nonnull %4) #2, !dbg !7
  %6 = call ptr @anycall_array_(ptr noundef nonnull %4) #2
  %7 = tail call i64 @anycall_array_size_(ptr noundef %0)
}
";
        let ending = "%5 = add i64 0, 40\n  %6 = bitcast ptr %3 to ptr\n  %7 = add i64 0, 0\n}\n";
        assert!(resolve(ir).ends_with(ending), "{}", resolve(ir));
    }
}
