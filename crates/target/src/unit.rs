//! Finds the cgroup of a systemd unit.

use std::collections::HashMap;

use crate::{Error, tool};

const SUFFIXES: [&str; 11] = [
    "service",
    "scope",
    "slice",
    "socket",
    "mount",
    "swap",
    "target",
    "timer",
    "path",
    "device",
    "automount",
];
const MAX_NAME: usize = 255;

pub fn normalize(given: &str) -> Result<String, Error> {
    let name = given.trim();
    let (stem, suffix) = match name.rsplit_once('.') {
        Some((stem, suffix)) if SUFFIXES.contains(&suffix) => (stem, suffix),
        _ => (name, "service"),
    };
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b":-_.\\@".contains(&byte);
    let name = format!("{stem}.{suffix}");
    match !stem.is_empty() && stem.bytes().all(allowed) && name.len() <= MAX_NAME {
        true => Ok(name),
        false => Err(Error::BadUnit(given.into())),
    }
}

/// `a-b.slice` lies at `/a.slice/a-b.slice`, and `-.slice` is the root.
fn slice_path(slice: &str) -> String {
    let stem = slice.strip_suffix(".slice").filter(|&stem| stem != "-");
    let Some(stem) = stem else {
        return String::new();
    };
    let ends = stem.match_indices('-').map(|(end, _)| end);
    let names = ends.chain([stem.len()]).map(|end| &stem[..end]);
    String::from_iter(names.map(|name| folder(&format!("{name}.slice"))))
}

/// A unit's folder. systemd escapes a name that could be taken for one of the kernel's own files.
fn folder(unit: &str) -> String {
    const CONTROLLERS: [&str; 7] = [
        "cpu", "cpuacct", "cpuset", "io", "blkio", "memory", "devices",
    ];
    let stem = unit.rsplit_once('.').map_or(unit, |(stem, _)| stem);
    let clashes = unit.starts_with(['_', '.'])
        || unit.starts_with("cgroup.")
        || stem == "pids"
        || CONTROLLERS.contains(&stem);
    format!("/{}{unit}", if clashes { "_" } else { "" })
}

fn interpret(name: &str, shown: &str) -> Result<String, Error> {
    let properties: HashMap<_, _> = shown
        .lines()
        .filter_map(|line| line.split_once('='))
        .collect();
    let get = |key| properties.get(key).copied().filter(|text| !text.is_empty());
    match (
        get("ControlGroup"),
        get("LoadState"),
        get("Id"),
        get("Slice"),
    ) {
        (Some(path), ..) => Ok(path.into()),
        (_, Some("not-found") | None, ..) => Err(Error::NoUnit(name.into())),
        // A unit that is stopped has no cgroup yet.
        (_, _, Some(id), Some(slice)) => Ok(slice_path(slice) + &folder(id)),
        _ => Err(Error::Empty(name.into())),
    }
}

pub fn cgroup_of(name: &str) -> Result<String, Error> {
    let properties = "--property=Id,LoadState,ControlGroup,Slice";
    let shown = tool::ask("systemctl", &["show", properties, "--", name]);
    interpret(
        name,
        &shown.map_err(|error| Error::Systemd(name.into(), error))?,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_name_is_a_service() {
        let names = ["redis", "php8.2-fpm", "a@b.service ", "system.slice"];
        assert_eq!(
            names.map(|name| normalize(name).unwrap()),
            [
                "redis.service",
                "php8.2-fpm.service",
                "a@b.service",
                "system.slice"
            ]
        );
        for name in [
            "",
            ".service",
            "redis*",
            "a b",
            "../a",
            "a\nb",
            &"a".repeat(248),
        ] {
            assert!(normalize(name).is_err(), "{name:?}");
        }
    }

    #[test]
    fn a_stopped_unit_has_the_cgroup_that_it_will_get() {
        let stopped = |id: &str, slice: &str| {
            let shown = format!("Slice={slice}\nControlGroup=\nId={id}\nLoadState=loaded\n");
            interpret("x", &shown).unwrap()
        };
        assert_eq!(
            stopped("a.service", "system.slice"),
            "/system.slice/a.service"
        );
        assert_eq!(
            stopped("a@b.service", "system-a.slice"),
            "/system.slice/system-a.slice/a@b.service"
        );
        assert_eq!(stopped("machine.slice", "-.slice"), "/machine.slice");
        assert_eq!(stopped("cpu.service", "-.slice"), "/_cpu.service");
    }

    #[test]
    fn unknown_units_and_timers_have_none() {
        let unknown = interpret("x", "Slice=\nControlGroup=\nId=x\nLoadState=not-found\n");
        assert!(matches!(unknown, Err(Error::NoUnit(_))));
        let timer = interpret("x", "Id=x.timer\nLoadState=loaded\n");
        assert!(matches!(timer, Err(Error::Empty(_))));
    }
}
