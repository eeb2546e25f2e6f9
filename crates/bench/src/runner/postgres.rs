//! As much of PostgreSQL as a benchmark needs: a database, and simple queries over its protocol.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::os::unix::fs::chown;
use std::path::Path;
use std::{fs, process};

use nix::unistd::geteuid;

const NOBODY: u32 = 65534;
const PROTOCOL: u32 = 3 << 16;

/// PostgreSQL does not run as root.
fn unprivileged(program: &Path) -> Vec<OsString> {
    let switch = [
        "/usr/bin/setpriv",
        "--reuid=65534",
        "--regid=65534",
        "--clear-groups",
    ];
    let switch = switch.into_iter().filter(|_| geteuid().is_root());
    switch.map(OsString::from).chain([program.into()]).collect()
}

/// Makes the database if need be, and returns the server's command.
pub fn prepare(program: &Path, folder: &Path, address: SocketAddr) -> io::Result<Vec<OsString>> {
    let data = folder.join("postgres");
    if !data.join("PG_VERSION").exists() {
        fs::create_dir_all(&data)?;
        if geteuid().is_root() {
            chown(&data, Some(NOBODY), Some(NOBODY))?;
        }
        let words = unprivileged(&program.with_file_name("initdb"));
        let mut initdb = process::Command::new(&words[0]);
        initdb
            .args(&words[1..])
            .args(["-Atrust", "-Ubench", "--no-locale", "--no-sync"]);
        let output = initdb.arg(&data).current_dir(folder).output()?;
        if !output.status.success() {
            return Err(io::Error::other(
                String::from_utf8_lossy(&output.stderr).into_owned(),
            ));
        }
    }
    let (host, port) = (address.ip().to_string(), address.port().to_string());
    let options = [
        "-h", &host, "-p", &port, "-k", "", "-B", "16MB", "-c", "jit=off", "-F", "-D",
    ];
    let mut words = unprivileged(program);
    words.extend(options.map(OsString::from).into_iter().chain([data.into()]));
    Ok(words)
}

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

pub fn query(text: &str) -> Vec<u8> {
    [b"Q".into(), framed(&[text.as_bytes(), b"\0"].concat())].concat()
}

/// Reads up to where the server is ready for a query. Returns the last row, if there was one.
pub fn read_reply(connection: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut row = Vec::new();
    loop {
        let mut head = [0; 5];
        connection.read_exact(&mut head)?;
        let [kind, length @ ..] = head;
        let mut body = vec![0; (u32::from_be_bytes(length) as usize).saturating_sub(4)];
        connection.read_exact(&mut body)?;
        match kind {
            b'Z' => return Ok(row),
            b'E' => {
                return Err(io::Error::other(
                    String::from_utf8_lossy(&body).replace('\0', " "),
                ));
            }
            // It starts with the number of its columns, and the length of the first.
            b'D' => row = body.split_off(6.min(body.len())),
            _ => {}
        }
    }
}

pub fn log_in(connection: &mut (impl Read + Write)) -> io::Result<()> {
    let names = b"user\0bench\0database\0postgres\0\0";
    connection.write_all(&framed(&[&PROTOCOL.to_be_bytes()[..], names].concat()))?;
    read_reply(connection).map(drop)
}
