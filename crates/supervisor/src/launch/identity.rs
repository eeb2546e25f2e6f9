//! The user that `--user` names.

use std::ffi::{CString, OsString};

use nix::unistd::{Gid, Uid, User, geteuid, getgrouplist, setgid, setgroups, setuid};

use super::error::Error;

#[derive(Clone, Debug)]
pub struct Identity {
    user: User,
    groups: Vec<Gid>,
}

impl Identity {
    /// By name, or else by number.
    pub fn find(name: &str) -> Result<Self, Error> {
        let by_number = || User::from_uid(Uid::from_raw(name.parse().ok()?)).ok()?;
        let user = User::from_name(name).ok().flatten().or_else(by_number);
        let user = user.ok_or_else(|| Error::NoUser(name.into()))?;
        if !geteuid().is_root() && geteuid() != user.uid {
            return Err(Error::NotRoot(name.into()));
        }
        let login = CString::new(&*user.name).map_err(|_| Error::NoUser(name.into()))?;
        let groups = getgrouplist(&login, user.gid)
            .map_err(|errno| Error::System("list the user's groups", errno))?;
        Ok(Self { user, groups })
    }

    pub fn environment(&self) -> [(&'static str, OsString); 3] {
        let name = || self.user.name.clone().into();
        [
            ("HOME", self.user.dir.clone().into()),
            ("USER", name()),
            ("LOGNAME", name()),
        ]
    }

    pub fn assume(&self) -> nix::Result<()> {
        if geteuid().is_root() {
            setgroups(&self.groups)?;
            setgid(self.user.gid)?;
            setuid(self.user.uid)?;
        }
        Ok(())
    }
}
