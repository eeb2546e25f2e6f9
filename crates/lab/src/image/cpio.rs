//! Writes the "newc" archives that the kernel unpacks. Names are bytes, as they are on disk.

use std::io::{self, Read, Write};

#[derive(Default)]
pub struct Header<'a> {
    pub name: &'a [u8],
    pub mode: u32,
    pub mtime: u32,
    pub len: u32,
}

/// Appends one member, whose contents are the first `header.len` bytes of `body`.
pub fn append(out: &mut impl Write, header: &Header, body: impl Read) -> io::Result<()> {
    let &Header {
        name,
        mode,
        mtime,
        len,
    } = header;
    let name_len = name.len() as u32 + 1;
    // With a link count of 1 the kernel ignores the inode number, which comes first.
    let fields = [0, mode, 0, 0, 1, mtime, len, 0, 0, 0, 0, name_len, 0];
    let mut head = b"070701".to_vec();
    for field in fields {
        write!(head, "{field:08x}")?;
    }
    head.extend(name);
    head.resize((head.len() + 1).next_multiple_of(4), 0);
    out.write_all(&head)?;

    if io::copy(&mut body.take(len.into()), out)? < len.into() {
        return Err(io::Error::other("the file shrank while it was being read"));
    }
    out.write_all(&[0; 3][..len.wrapping_neg() as usize % 4])
}

pub fn finish(out: &mut impl Write) -> io::Result<()> {
    let trailer = Header {
        name: b"TRAILER!!!",
        ..Header::default()
    };
    append(out, &trailer, io::empty())?;
    out.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_and_body_are_padded_to_four_bytes() {
        let header = Header {
            name: b"a\xff",
            len: 5,
            ..Header::default()
        };
        let mut out = Vec::new();
        append(&mut out, &header, &b"hello, and more"[..]).unwrap();
        assert_eq!(&out[110..], b"a\xff\0\0\0\0hello\0\0\0");
        assert!(append(&mut out, &header, &b"hell"[..]).is_err());
    }
}
