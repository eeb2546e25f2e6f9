//! A site's original code beside its translation.

use iced_x86::{Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter};
use rustc_hash::FxHashMap;
use underpass_symbols::locate;
use underpass_translate::{Kind, Profile, Trace};

use crate::report::Line;

/// Names for a process's addresses, looked up while it lives.
#[derive(Default)]
pub struct Names(FxHashMap<u64, String>);

impl Names {
    fn of(&mut self, pid: u32, address: u64) -> String {
        let name = self.0.entry(address).or_insert_with(|| {
            let location = locate(pid, address);
            format!("{} in {}", location.symbol, location.object)
        });
        name.clone()
    }
}

fn formatter() -> IntelFormatter {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    formatter
}

pub fn listing(profile: &Profile, trace: &Trace, pid: u32, names: &mut Names) -> Vec<Line> {
    let mut formatter = formatter();
    let mut text = |instruction: &Instruction| {
        let mut text = String::new();
        formatter.format(instruction, &mut text);
        text
    };
    let originals = FxHashMap::from_iter(profile.steps().map(|step| (step.ip(), step)));
    let ends = trace
        .origins
        .iter()
        .skip(1)
        .map(|origin| origin.1)
        .chain([trace.epilogue]);
    let mut arrived = true;
    let lines = trace
        .origins
        .iter()
        .zip(ends)
        .filter_map(|(&(ip, start), end)| {
            let step = originals.get(&ip)?;
            let function = arrived.then(|| names.of(pid, ip));
            arrived = matches!(
                step.kind,
                Kind::Call
                    | Kind::IndirectCall
                    | Kind::IndirectJump
                    | Kind::Return
                    | Kind::SystemCall
            );
            let code = trace.code.get(start as usize..end as usize)?;
            let translated = Decoder::with_ip(64, code, start.into(), DecoderOptions::NONE);
            Some(Line {
                address: ip,
                function,
                original: text(&step.instruction),
                offset: start,
                translated: translated
                    .into_iter()
                    .map(|instruction| text(&instruction))
                    .collect(),
            })
        });
    lines.collect()
}
