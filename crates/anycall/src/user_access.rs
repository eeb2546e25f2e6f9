//! Marks where LLVM's textual IR uses a `__user` pointer as if it were the program's own.
//!
//! The object keeps no trace of a pointer's kind. So each such place gets a call of a function that
//! is defined nowhere, which the check of the object then reports with its line.

pub const MARKER: &str = "anycall_user_access_";
/// As `<anycall/bpf.h>` defines `__user`.
const SPACE: &str = "addrspace(85)";

/// Splits an instruction where its metadata starts.
fn split_metadata(line: &str) -> (&str, &str) {
    line.split_at(line.find(", !").unwrap_or(line.len()))
}

fn is_access(instruction: &str) -> bool {
    let operation = instruction.split_once(" = ").map_or(instruction, |it| it.1);
    if operation.contains("@llvm.mem") {
        return operation.contains(SPACE);
    }
    // The address is the last operand. Its type ends with the space, and on older compilers a star.
    let operands = operation.split(", align ").next().unwrap_or_default();
    let address_type = operands.rsplit(' ').nth(1).unwrap_or_default();
    let is_user = address_type.strip_suffix('*').unwrap_or(address_type) == SPACE;
    is_user && (operation.starts_with("load ") || operation.starts_with("store "))
}

pub fn mark(ir: &str) -> String {
    let mut output = String::with_capacity(ir.len());
    for line in ir.lines() {
        let (instruction, metadata) = split_metadata(line.strip_prefix("  ").unwrap_or_default());
        let cast = instruction.split_once(" = addrspacecast ");
        if cast.is_some() || is_access(instruction) {
            let place = metadata.split(", ").find(|it| it.starts_with("!dbg "));
            let place = place.map(|it| format!(", {it}")).unwrap_or_default();
            output += &format!("  call void @{MARKER}(){place}\n");
        }
        // The compiler would crash on a cast between the kinds.
        match cast.and_then(|(result, rest)| Some((result, rest.rsplit_once(" to ")?.1))) {
            Some((result, target)) => output += &format!("  {result} = inttoptr i64 1 to {target}"),
            None => output += line,
        }
        output.push('\n');
    }
    output + &format!("declare void @{MARKER}()\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_address_counts() {
        for (instruction, expected) in [
            ("%2 = load i8, i8 addrspace(85)* %1, align 1", true),
            ("store i8 0, ptr addrspace(85) %1, align 1", true),
            (
                "%2 = load i8 addrspace(85)*, i8 addrspace(85)** %1, align 8",
                false,
            ),
            ("store ptr addrspace(85) %2, ptr %1, align 8", false),
        ] {
            assert_eq!(is_access(instruction), expected, "{instruction}");
        }
    }
}
