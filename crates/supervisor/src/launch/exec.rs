//! The steps from this process to the command. They allocate nothing, so that the child can
//! borrow our memory until its exec, which saves copying and then freeing the page tables.

use std::convert::Infallible;
use std::env;
use std::ffi::{CString, NulError, OsString, c_char};
use std::os::unix::ffi::OsStringExt;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sched::{CloneFlags, clone};
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, pipe2, read, write};
use underpass_abi::Device;

use super::identity::Identity;
use super::inherited::Inherited;
use super::timers::Timers;

/// The child's, besides a copy of the argument pointers, which execvp makes for a plain script.
/// It is large enough to be mapped afresh, so only the pages that are used cost anything.
const STACK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub enum Step {
    Fork,
    Enrol,
    ChangeUser,
    Exec,
}

pub type Failure = (Step, Errno);

/// An array of strings as exec takes it.
struct Strings {
    _owned: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl Strings {
    fn new(strings: impl Iterator<Item = OsString>) -> Result<Self, NulError> {
        let owned = strings.map(|string| CString::new(string.into_vec()));
        let owned: Vec<_> = owned.collect::<Result<_, _>>()?;
        let pointers = owned.iter().map(|string| string.as_ptr());
        Ok(Self {
            pointers: pointers.chain([std::ptr::null()]).collect(),
            _owned: owned,
        })
    }
}

fn environment_of(identity: &Identity) -> Result<Strings, NulError> {
    let own = identity.environment();
    let kept = env::vars_os().filter(|(name, _)| own.iter().all(|(other, _)| name != other));
    let all = kept.chain(own.iter().map(|(name, value)| (name.into(), value.clone())));
    Strings::new(all.map(|(name, value)| [name, value].join("=".as_ref())))
}

pub struct Exec<'a> {
    words: Strings,
    user: Option<(&'a Identity, Strings)>,
    inherited: Inherited,
}

impl<'a> Exec<'a> {
    pub fn new(
        program: &OsString,
        arguments: &[OsString],
        identity: Option<&'a Identity>,
    ) -> Result<Self, Failure> {
        let has_null = |_| (Step::Exec, Errno::EINVAL);
        let environment = identity.map(environment_of).transpose();
        Ok(Self {
            words: Strings::new([program].into_iter().chain(arguments).cloned())
                .map_err(has_null)?,
            user: identity.zip(environment.map_err(has_null)?),
            inherited: Inherited::get(),
        })
    }

    /// Makes the calling process the command.
    pub fn replace(&self) -> Result<Infallible, Failure> {
        if let Some((identity, _)) = &self.user {
            let assumed = identity.assume();
            assumed.map_err(|errno| (Step::ChangeUser, errno))?;
        }
        let restored = self.inherited.restore();
        restored.map_err(|_| (Step::Exec, Errno::last()))?;
        let (program, words) = (self.words.pointers[0], self.words.pointers.as_ptr());
        // SAFETY: each array ends with a null pointer, and its strings live as long as `self`.
        unsafe {
            match &self.user {
                Some((_, variables)) => libc::execvpe(program, words, variables.pointers.as_ptr()),
                None => libc::execvp(program, words),
            }
        };
        Err((Step::Exec, Errno::last()))
    }

    fn enrol_and_replace(&self, device: &Device, timers: &Timers) -> Result<Infallible, Failure> {
        device.enrol().map_err(|error| match error {
            underpass_abi::Error::Request { errno, .. } => (Step::Enrol, errno),
            _ => (Step::Enrol, Errno::EIO),
        })?;
        timers.resume();
        self.replace()
    }

    /// Starts the command as a child in the device's session. The caller has blocked all signals.
    pub fn spawn(&self, device: &Device) -> Result<Pid, Failure> {
        let timers = Timers::take();
        let spawned = self.fork(|| self.enrol_and_replace(device, &timers));
        spawned.inspect_err(|_| timers.resume())
    }

    fn fork(&self, child: impl Fn() -> Result<Infallible, Failure>) -> Result<Pid, Failure> {
        let cannot_fork = |errno| (Step::Fork, errno);
        let (reader, writer) = pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK).map_err(cannot_fork)?;
        let report_failure = || {
            let Err((step, errno)) = child();
            let _ = write(&writer, &[step as u8, errno as u8]);
            127
        };
        let mut stack = vec![0; STACK_BYTES + size_of_val(&self.words.pointers[..])];
        // Another user's process must never share our memory.
        let mut flags = CloneFlags::CLONE_VFORK;
        flags.set(CloneFlags::CLONE_VM, self.user.is_none());
        let on_exit = Some(libc::SIGCHLD);
        // SAFETY: this thread sleeps until the child has made its exec or ended, and the child
        // only makes system calls, on a stack that has room for them.
        let pid = unsafe { clone(Box::new(report_failure), &mut stack, flags, on_exit) };
        let pid = pid.map_err(cannot_fork)?;

        let mut message = [0; 2];
        if read(&reader, &mut message) != Ok(message.len()) {
            return Ok(pid);
        }
        let _ = waitpid(pid, None);
        let mut steps = [Step::Enrol, Step::ChangeUser].into_iter();
        let step = steps.find(|&step| step as u8 == message[0]);
        Err((
            step.unwrap_or(Step::Exec),
            Errno::from_raw(message[1].into()),
        ))
    }
}
