//! Makes the verifier's log say where each line of source is.
//!
//! Linux 6.1 prints only a line's text, and many lines read alike. So the object's table of lines
//! is rewritten, to give each text with its file and number in front.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::CStr;
use std::fmt;

use object::{LittleEndian, Object as _, ObjectSection};

use crate::object::Elf;

/// Offsets into the headers of `.BTF`, `.BTF.ext` and a section, and into a line's record.
const HEADER_LENGTH: usize = 4;
const STRINGS_OFFSET: usize = 16;
const STRINGS_LENGTH: usize = 20;
const LINES_OFFSET: usize = 16;
const LINES_LENGTH: usize = 20;
const SECTION_PLACE: usize = 24;
const RECORD_FILE: usize = 4;
const RECORD_TEXT: usize = 8;
const RECORD_POSITION: usize = 12;
const RECORD_SIZE: usize = 16;
const COLUMN_BITS: usize = 10;
/// The kernel takes no larger offset into the strings.
const MAX_STRINGS: usize = 0xff_ffff;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    pub file: String,
    pub line: usize,
    pub text: String,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.text)
    }
}

/// Each line, by what the log will say for it.
pub type Lines = HashMap<String, SourceLine>;

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

fn put(bytes: &mut [u8], at: usize, value: &[u8]) -> Option<()> {
    bytes
        .get_mut(at..)?
        .get_mut(..value.len())?
        .copy_from_slice(value);
    Some(())
}

/// For each record of a line, where its section's name is in the strings, and where it is in `.BTF.ext`.
fn records(extension: &[u8]) -> Option<Vec<(usize, usize)>> {
    let start = word(extension, HEADER_LENGTH)? + word(extension, LINES_OFFSET)?;
    let table = extension.get(..start + word(extension, LINES_LENGTH)?)?;
    let size = word(table, start).filter(|&size| size >= RECORD_SIZE)?;
    let (mut at, mut records) = (start + 4, Vec::new());
    while at < table.len() {
        let (name, count) = (word(table, at)?, word(table, at + 4)?);
        at += 8;
        table.get(at..at + count * size)?;
        records.extend((0..count).map(|index| (name, at + index * size)));
        at += count * size;
    }
    Some(records)
}

fn string(strings: &[u8], at: usize) -> Option<Cow<'_, str>> {
    Some(
        CStr::from_bytes_until_nul(strings.get(at..)?)
            .ok()?
            .to_string_lossy(),
    )
}

fn source_line(strings: &[u8], table: &[u8], record: usize) -> Option<SourceLine> {
    let field = |offset| word(table, record + offset);
    Some(SourceLine {
        file: string(strings, field(RECORD_FILE)?)?.into(),
        line: field(RECORD_POSITION)? >> COLUMN_BITS,
        text: string(strings, field(RECORD_TEXT)?)?.trim().into(),
    })
}

/// The line of the instruction at `offset` in the section of that name.
pub fn of_instruction(elf: &Elf, section: &str, offset: usize) -> Option<SourceLine> {
    let data = |name| elf.section_by_name(name)?.data().ok();
    let (btf, table) = (data(".BTF")?, data(".BTF.ext")?);
    let strings = btf.get(word(btf, HEADER_LENGTH)? + word(btf, STRINGS_OFFSET)?..)?;
    let earlier = records(table)?.into_iter().filter(|&(name, record)| {
        string(strings, name).is_some_and(|name| name == section)
            && word(table, record).is_some_and(|start| start <= offset)
    });
    let mut lines = earlier.filter_map(|(_, record)| source_line(strings, table, record));
    lines.rfind(|it| it.line != 0)
}

/// Returns the rewritten object, or none if its tables are not as clang writes them.
pub fn annotate(bytes: &[u8]) -> Option<(Vec<u8>, Lines)> {
    let elf = Elf::parse(bytes).ok()?;
    let (section, extension) = (
        elf.section_by_name(".BTF")?,
        elf.section_by_name(".BTF.ext")?,
    );
    let mut btf = section.data().ok()?.to_vec();
    let start = word(&btf, HEADER_LENGTH)? + word(&btf, STRINGS_OFFSET)?;
    let strings = section.data().ok()?.get(start..)?;
    if strings.len() != word(&btf, STRINGS_LENGTH)? {
        return None;
    }

    let (mut output, mut lines) = (bytes.to_vec(), Lines::new());
    let mut offsets = HashMap::new();
    let (table, table_at) = (extension.data().ok()?, extension.file_range()?.0 as usize);
    for (_, record) in records(table)? {
        let source = source_line(strings, table, record)?;
        // Code that the compiler merged from several lines has the number 0.
        if source.line == 0 {
            continue;
        }
        let label = source.to_string();
        let offset = *offsets.entry(label.clone()).or_insert_with(|| {
            let offset = btf.len() - start;
            btf.extend(label.bytes().chain([0]));
            offset as u32
        });
        if btf.len() - start > MAX_STRINGS {
            return None;
        }
        put(
            &mut output,
            table_at + record + RECORD_TEXT,
            &offset.to_le_bytes(),
        )?;
        lines.insert(label, source);
    }

    // The section has grown, so it moves to the end of the file.
    let length = (btf.len() - start) as u32;
    put(&mut btf, STRINGS_LENGTH, &length.to_le_bytes())?;
    output.resize(output.len().next_multiple_of(8), 0);
    let header = elf.elf_header();
    let entry = header.e_shoff.get(LittleEndian) as usize
        + section.index().0 * usize::from(header.e_shentsize.get(LittleEndian));
    let place = [output.len(), btf.len()].map(usize::to_le_bytes).concat();
    put(&mut output, entry + SECTION_PLACE, &place)?;
    output.extend(btf);
    Some((output, lines))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::VECTOR_OBJECT;

    #[test]
    fn each_line_gets_its_own_number() {
        let source: Vec<_> = include_str!("../../../sdk/anycall/lib/vector.c")
            .lines()
            .collect();
        let bytes = VECTOR_OBJECT.bytes().to_vec();
        let (rewritten, lines) = annotate(&bytes).unwrap();
        assert!(lines.len() > 10);
        for line in lines.values() {
            assert!(line.file.ends_with("vector.c"), "{line}");
            assert_eq!(line.text, source[line.line - 1].trim());
        }
        // Read again, the table gives the labels as its texts.
        let (_, again) = annotate(&rewritten).unwrap();
        assert_eq!(again.len(), lines.len());
        assert!(again.values().all(|line| lines.contains_key(&line.text)));
    }

    #[test]
    fn damaged_tables_are_declined_without_a_panic() {
        let good = VECTOR_OBJECT.bytes().to_vec();
        let elf = Elf::parse(&*good).unwrap();
        let ranges = [".BTF", ".BTF.ext"]
            .map(|name| elf.section_by_name(name).unwrap().file_range().unwrap());
        let mut random = fastrand::Rng::with_seed(5);
        let declined = (0..2000).filter(|round| {
            let (start, length) = ranges[round % 2];
            let reach = if random.bool() { 32 } else { length };
            let mut bytes = good.clone();
            bytes[(start + random.u64(..reach)) as usize] = random.u8(..);
            annotate(&bytes).is_none()
        });
        assert!((100..1900).contains(&declined.count()));
    }
}
