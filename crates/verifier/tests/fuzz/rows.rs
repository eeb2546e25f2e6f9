//! The rows of the allow list, and random encodings of them.

use fastrand::Rng;

#[derive(Debug)]
pub struct Row {
    first: u16,
    last: u16,
    digits: u8,
    rms: u8,
    sizes: u8,
    imm_size: usize,
    memory: bool,
    jump: bool,
    pub repeats: bool,
}

pub fn all() -> Vec<Row> {
    let table = include_str!("../../../../kernel/verifier/forms.inc");
    let parse = |line: &str| {
        let mut fields = line.strip_prefix("{ ")?.split(", ");
        let mut next = || {
            let digits = fields.next().unwrap().trim_start_matches("0x");
            u16::from_str_radix(digits, 16).unwrap()
        };
        Some(Row {
            first: next(),
            last: next(),
            digits: next() as u8,
            rms: next() as u8,
            sizes: next() as u8,
            imm_size: next().into(),
            memory: line.contains("UP_MEM"),
            jump: line.contains("UP_JUMP"),
            repeats: line.contains("UP_REP"),
        })
    };
    table.lines().filter_map(parse).collect()
}

fn one_of(set: u8, rng: &mut Rng) -> u8 {
    let start = rng.u8(..8);
    (start + set.rotate_right(start.into()).trailing_zeros() as u8) % 8
}

impl Row {
    /// Appends an encoding, whose memory operand is likely to be off `base`.
    pub fn encode(&self, base: u8, rng: &mut Rng, code: &mut Vec<u8>) {
        let key = rng.u16(self.first..=self.last);
        let (map, pp) = ((key >> 10 & 3) as u8, (key >> 8 & 3) as u8);
        let size = one_of(self.sizes, rng);
        let (w, l) = (size >> 2, size & 3);
        let memory = self.memory && (self.rms == 0 || rng.bool());
        let mut rxb = if rng.bool() { rng.u8(..8) } else { 0 };
        if memory {
            rxb = rxb & 6 | base >> 3;
        }
        let v = if rng.bool() { rng.u8(..16) } else { 15 };
        match key >> 12 {
            0 => {
                code.extend((rng.u8(..16) == 0).then_some(0xf0));
                code.extend([None, Some(0x66), Some(0xf3), Some(0xf2)][usize::from(pp)]);
                code.extend((w | rxb != 0 || rng.u8(..4) == 0).then_some(0x40 | w << 3 | rxb));
                code.extend([&[][..], &[0x0f], &[0x0f, 0x38], &[0x0f, 0x3a]][usize::from(map)]);
            }
            1 if map == 1 && w | rxb & 3 == 0 => {
                code.extend([0xc5, !rxb >> 2 << 7 | v << 3 | l << 2 | pp])
            }
            1 => code.extend([0xc4, !rxb << 5 | map, w << 7 | v << 3 | l << 2 | pp]),
            _ => {
                let odd = if rng.bool() { rng.u8(..) & 0x9f } else { 8 };
                let high = if rng.u8(..4) == 0 { 0 } else { 0x10 };
                code.extend([
                    0x62,
                    !rxb << 5 | high | map,
                    w << 7 | v << 3 | 4 | pp,
                    l << 5 | odd,
                ]);
            }
        }
        code.push(key as u8);

        let mut rest = self.imm_size;
        if self.digits != 0 {
            let digit = one_of(self.digits, rng) << 3;
            if memory {
                let mode = rng.u8(..3);
                code.push(mode << 6 | digit | if rng.u8(..4) == 0 { 4 } else { base & 7 });
                if code.last().unwrap() & 7 == 4 {
                    code.push(if rng.bool() { 0x20 } else { rng.u8(..) & 0xf8 } | base & 7);
                }
                rest += [if base & 7 == 5 { 4 } else { 0 }, 1, 4][usize::from(mode)];
            } else {
                code.push(0xc0 | digit | one_of(self.rms, rng));
            }
        }
        let bytes = if self.jump { 0 } else { rng.u128(..) };
        code.extend(&bytes.to_le_bytes()[..rest]);
    }
}
