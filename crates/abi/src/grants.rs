//! Who may use a loaded program or library.

use nix::unistd::{Gid, Group, Uid, User};

use crate::sys;

#[derive(Debug, thiserror::Error)]
pub enum GrantError {
    #[error("there is no {kind} named {name:?}")]
    Unknown { kind: &'static str, name: String },
    #[error("at most {} {kind}s can be granted access", sys::UP_MAX_GRANTS)]
    TooMany { kind: &'static str },
}

type Ids = [u32; sys::UP_MAX_GRANTS as usize];

fn look_up(
    kind: &'static str,
    names: &[String],
    find: impl Fn(&str) -> Option<u32>,
) -> Result<Ids, GrantError> {
    let mut ids = Ids::default();
    if names.len() > ids.len() {
        return Err(GrantError::TooMany { kind });
    }
    for (id, name) in ids.iter_mut().zip(names) {
        let found = find(name).or_else(|| name.parse().ok());
        *id = found.ok_or_else(|| GrantError::Unknown {
            kind,
            name: name.clone(),
        })?;
    }
    Ok(ids)
}

impl sys::up_grants {
    /// Takes names or numbers.
    pub fn for_names(users: &[String], groups: &[String]) -> Result<Self, GrantError> {
        Ok(Self {
            users: look_up("user", users, |name| {
                Some(User::from_name(name).ok()??.uid.as_raw())
            })?,
            groups: look_up("group", groups, |name| {
                Some(Group::from_name(name).ok()??.gid.as_raw())
            })?,
            user_count: users.len() as u32,
            group_count: groups.len() as u32,
        })
    }

    /// A user who has no name appears as a number.
    pub fn user_names(&self) -> Vec<String> {
        names(&self.users, self.user_count, |id| {
            Some(User::from_uid(Uid::from_raw(id)).ok()??.name)
        })
    }

    /// A group that has no name appears as a number.
    pub fn group_names(&self) -> Vec<String> {
        names(&self.groups, self.group_count, |id| {
            Some(Group::from_gid(Gid::from_raw(id)).ok()??.name)
        })
    }
}

fn names(ids: &Ids, count: u32, find: impl Fn(u32) -> Option<String>) -> Vec<String> {
    let ids = ids.iter().take(count as usize);
    ids.map(|&id| find(id).unwrap_or_else(|| id.to_string()))
        .collect()
}
