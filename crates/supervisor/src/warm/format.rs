//! A profile's file: a line of JSON that says what it is, and a line of JSON with its sites.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const FORMAT: &str = "underpass-profile";
const VERSION: u32 = 1;

/// Instructions that follow one another: an index into the site's objects, the offset in that
/// file, and how many there are.
pub type Stretch = (usize, u64, u32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredPath {
    /// The calling context in which it starts.
    pub context: u32,
    pub stretches: Vec<Stretch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredSite {
    /// Build ids. The first is that of the site's own file.
    pub objects: Vec<String>,
    pub offset: u64,
    pub nr: u32,
    pub path_ns: Option<f64>,
    pub paths: Vec<StoredPath>,
}

impl StoredSite {
    /// The most instructions that its paths may run.
    pub const MAX_STEPS: usize = 200_000;

    pub fn place(&self) -> super::FileAddress {
        (
            self.objects.first().cloned().unwrap_or_default(),
            self.offset,
        )
    }

    pub fn stretches(&self) -> usize {
        self.paths.iter().map(|path| path.stretches.len()).sum()
    }
}

/// What every version starts with.
#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
    #[serde(default)]
    build_id: String,
    #[serde(default)]
    sha256: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not a profile")]
    Unknown,
    #[error("it is of version {0}, and this program reads version {VERSION}")]
    Version(u32),
    #[error("it belongs to another program")]
    Foreign,
    #[error("it is damaged")]
    Damaged,
}

fn digest(body: &[u8]) -> String {
    format!("{:x}", Sha256::digest(body.trim_ascii()))
}

pub fn encode(build_id: &str, sites: &[&StoredSite]) -> serde_json::Result<String> {
    let body = serde_json::to_string(sites)?;
    let header = serde_json::to_string(&Header {
        format: FORMAT.into(),
        version: VERSION,
        build_id: build_id.into(),
        sha256: digest(body.as_bytes()),
    })?;
    Ok(format!("{header}\n{body}\n"))
}

pub fn decode(build_id: &str, bytes: &[u8]) -> Result<Vec<StoredSite>, Error> {
    let end = bytes.iter().position(|&byte| byte == b'\n');
    let (header, body) = bytes.split_at(end.unwrap_or(bytes.len()));
    let header: Header = serde_json::from_slice(header).map_err(|_| Error::Unknown)?;
    if header.format != FORMAT {
        Err(Error::Unknown)
    } else if header.version != VERSION {
        Err(Error::Version(header.version))
    } else if header.build_id != build_id {
        Err(Error::Foreign)
    } else if header.sha256 != digest(body) {
        Err(Error::Damaged)
    } else {
        serde_json::from_slice(body).map_err(|_| Error::Damaged)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn site(offset: u64) -> StoredSite {
        StoredSite {
            objects: vec!["beef".into()],
            offset,
            nr: 110,
            path_ns: Some(12.5),
            paths: vec![StoredPath {
                context: 0,
                stretches: vec![(0, offset, 3)],
            }],
        }
    }

    #[test]
    fn a_profile_is_read_back_only_for_its_program_and_version() {
        let text = encode("ab", &[&site(7)]).unwrap();
        assert_eq!(decode("ab", text.as_bytes()), Ok(vec![site(7)]));
        assert_eq!(decode("cd", text.as_bytes()), Err(Error::Foreign));
        let later = text.replace("\"version\":1", "\"version\":2");
        assert_eq!(decode("ab", later.as_bytes()), Err(Error::Version(2)));
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_noticed() {
        let text = encode("ab", &[&site(7)]).unwrap();
        let bytes = text.trim_end().as_bytes();
        for position in 0..bytes.len() {
            assert!(decode("ab", &bytes[..position]).is_err());
            for bit in 0..8 {
                let mut damaged = bytes.to_vec();
                damaged[position] ^= 1 << bit;
                assert!(decode("ab", &damaged).is_err(), "{position}, {bit}");
            }
        }
    }
}
