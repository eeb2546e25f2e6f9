//! Derives the verifier's allow list from `policy.rs` and iced-x86's description of each
//! instruction, and checks that the committed table is that list.

mod policy;
mod survey;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::{env, fs};

use survey::Form;

const TABLE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../kernel/verifier/forms.inc"
);

const HEADER: &str = "\
/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The allow list, as rows of struct form. Generated from the policy in
 * crates/verifier/tests/forms by:
 *	UNDERPASS_UPDATE=1 cargo test --release -p underpass-verifier --test forms
 */
";

type Row = (Form, BTreeSet<String>);

/// Joins the rows that differ only in the field that `field` picks.
fn join(rows: Vec<Row>, field: fn(&mut Form) -> &mut u8) -> Vec<Row> {
    let mut joined: Vec<Row> = Vec::new();
    for (mut form, names) in rows {
        let own = *field(&mut form);
        let twin = joined.iter_mut().find(|(other, _)| {
            let mut other = other.clone();
            *field(&mut other) = own;
            other == form
        });
        match twin {
            Some((other, other_names)) => {
                *field(other) |= own;
                other_names.extend(names);
            }
            None => joined.push((form, names)),
        }
    }
    joined
}

fn rows(key: u16) -> Vec<Row> {
    let named = survey::forms(key).into_iter().map(|(code, form)| {
        let name = format!("{:?}", code.mnemonic()).to_lowercase();
        (form, BTreeSet::from([name]))
    });
    let rows = join(named.collect(), |form| &mut form.sizes);
    join(join(rows, |form| &mut form.rms), |form| &mut form.digits)
}

fn table() -> String {
    // Runs of keys with the same rows share them.
    let mut runs: Vec<(u16, u16, Vec<Row>)> = Vec::new();
    for key in 0..3 << 12 {
        let rows = rows(key);
        match runs.last_mut() {
            Some((_, last, run)) if run.iter().map(|r| &r.0).eq(rows.iter().map(|r| &r.0)) => {
                *last = key;
                for (row, (_, names)) in run.iter_mut().zip(rows) {
                    row.1.extend(names);
                }
            }
            _ => runs.push((key, key, rows)),
        }
    }

    let mut text = String::from(HEADER);
    for (first, last, rows) in runs {
        for (form, names) in rows {
            let Form {
                digits,
                rms,
                sizes,
                effects,
            } = form;
            let flags = Vec::from_iter(effects.flags).join(" | ");
            writeln!(
                text,
                "{{ {first:#06x}, {last:#06x}, {digits:#04x}, {rms:#04x}, {sizes:#04x}, {}, {:#04x}, {} }}, /* {} */",
                effects.imm_size,
                effects.implicit,
                if flags.is_empty() { "0" } else { &flags },
                Vec::from_iter(names).join(" "),
            )
            .unwrap();
        }
    }
    text
}

/// For each opcode of one byte, and each after 0F, the first row of `table` that does not end before it.
fn index(table: &str) -> String {
    let rows = table.lines().filter(|line| line.starts_with('{'));
    let last_key = |row: &str| u16::from_str_radix(&row[12..16], 16).unwrap();
    let last_keys = Vec::from_iter(rows.map(last_key));
    let mut text = String::from(
        "/* SPDX-License-Identifier: GPL-2.0 OR MIT */\n/* Generated along with forms.inc. */\n",
    );
    for map in [0, 1 << 10] {
        text += "{\n";
        for opcode in 0..256 {
            let row = last_keys.partition_point(|&key| key < map | opcode);
            let end = if opcode % 16 == 15 { ",\n" } else { ", " };
            write!(text, "{row}{end}").unwrap();
        }
        text += "},\n";
    }
    text
}

#[test]
fn the_committed_allow_list_follows_the_policy() {
    let table = table();
    let index_path = TABLE.replace("forms.inc", "first_rows.inc");
    for (path, text) in [(index_path.as_str(), index(&table)), (TABLE, table)] {
        if env::var_os("UNDERPASS_UPDATE").is_some() {
            fs::write(path, &text).unwrap();
        }
        assert!(
            fs::read_to_string(path).unwrap() == text,
            "the allow list is out of date; its header says how to regenerate it"
        );
    }
}
